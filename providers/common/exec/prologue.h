// The part of planning that a variable plan repeats in each run, on the host.
//
// Two runs that were planned show which shapes and which results of shape arithmetic vary. The
// prologue holds the operations that read any of those, and only one of each that the layers have
// in common. It assumes nothing about other lengths. A run computes them, and uses the plan only
// if all that was equal in the two samples is equal again.
#pragma once

#include <map>

#include "exec/variation.h"

namespace epforge {

// Gives the content of a partition's input in this run.
using ContentReader = std::function<std::shared_ptr<const HostTensor>(size_t input)>;

class Prologue {
 public:
  // `earlier` and `later` are what two runs made of `loaded`. Fails unless they differ as two steps
  // of a decoder do.
  Prologue(const Graph& loaded, const Graph& earlier, const Graph& later, const Backend& backend);

  // Specialises `loaded` for the two samples again, with arguments in the place of what varies.
  Samples SamplesOf(const Graph& loaded, const Graph& earlier, const Graph& later,
                    const Backend& backend) const;
  const std::vector<Length>& lengths() const { return lengths_; }

  void LiftCapacities() {
    for (Length& length : lengths_) length.capacity = INT64_MAX;
  }

  // Nothing if the plan does not serve these inputs.
  std::optional<Variation> Evaluate(const std::vector<Value>& inputs, const ContentReader& read,
                                    const Backend& backend) const;

 private:
  class Builder;

  // Shorter extents broadcast or are empty, and so are planned differently.
  static constexpr int64_t kMinLength = 2;

  // What a run must find in one of the prologue's values.
  struct Expectation {
    Shape shape;
    Stretch stretch;
    // Null for a content that may vary.
    std::shared_ptr<const HostTensor> content;
  };

  struct Input {
    ValueId id;
    bool is_read;
    Expectation expected;
  };

  struct Argument {
    // In the prologue and in the partition.
    ValueId source;
    ValueId original;
    // Of the axis that it has indices into, or 0.
    int64_t extent;
  };

  bool Holds(const Expectation& expected, const Value& value, Shape& lengths) const;
  std::optional<Variation> Compute(const std::vector<Value>& inputs, const ContentReader& read,
                                   Shape lengths, const Backend& backend) const;

  Graph graph_;
  std::vector<Length> lengths_;
  std::vector<Input> inputs_;
  std::vector<std::pair<ValueId, Expectation>> results_;
  // For each of its operations, the text of the attributes that inference must give a kernel.
  std::vector<std::string> attributes_;
  std::vector<Argument> arguments_;
  // Which argument takes the place of an input of one of the partition's operations. The outputs
  // count as the inputs of an operation behind the last.
  std::map<std::pair<size_t, size_t>, size_t> replacements_;
};

}  // namespace epforge
