// A decoder's cache grows with every token. A *variable* plan serves all its lengths up to a
// capacity, and is told in each run what differs.
#pragma once

#include "backend.h"

namespace epforge {

// What one run of a variable plan has of its own.
struct Variation {
  // Each extent that varies is one of these.
  Shape lengths;
  // What the host has computed from them, such as a mask. The plan reads these as further inputs.
  std::vector<std::shared_ptr<const HostTensor>> arguments;
};

// A length, as two earlier runs had it, and the most that it may be.
struct Length {
  int64_t earlier;
  int64_t later;
  int64_t capacity;
};

// Says how a shape follows a run's lengths.
class Stretch {
 public:
  Stretch() = default;
  // Fails unless each extent that differs between the two is one of `lengths`.
  Stretch(const Shape& earlier, const Shape& later, const std::vector<Length>& lengths);

  bool Varies() const { return !axes_.empty(); }
  Shape Of(Shape shape, const Shape& lengths) const;
  // Whether `actual` is `shape` with some lengths. It fills in those that are `kUnknownExtent`.
  bool Matches(const Shape& shape, const Shape& actual, Shape& lengths) const;
  size_t BytesOf(const Value& value, const Shape& lengths) const;

 private:
  // An axis, and the number of its length.
  std::vector<std::pair<size_t, size_t>> axes_;
};

// What a variable plan is made from. The graphs are specialised for the two earlier runs.
struct Samples {
  Graph earlier;
  Graph later;
  std::vector<Length> lengths;
  // For each argument, whether it has indices that the host has checked. The arguments are the
  // graphs' last inputs.
  std::vector<bool> checked;
};

// How the values of a plan's graph differ from run to run. It is empty for a plain plan.
struct Variability {
  Variability() = default;
  // Fails unless the two graphs differ in nothing but the lengths. `samples.later` is left with the
  // shapes that it has at full capacity.
  explicit Variability(Samples& samples);

  const Stretch& StretchOf(ValueId id) const;
  bool Varies() const;
  // Whether the shape of any input or output does.
  bool Varies(const Op& op) const;

  std::vector<Stretch> stretches;
  size_t length_count = 0;
  std::vector<bool> checked;
  // How many times the capacity exceeds the later sample, at most.
  double headroom = 1;
};

class VariablePlan : public Plan {
 public:
  // Whether no kernel and no tensor of the plan's has a length, so that it needs no capacity.
  virtual bool HasSteadyShapes() const = 0;
  virtual void RunWith(const Variation& variation, const std::vector<Buffer>& inputs,
                       const std::vector<Buffer>& outputs, const Workers& workers) = 0;
};

// The weights of a backend that can have variable plans, as the core's executor can.
class VariableWeights : public Weights {
 public:
  // Fails if no one plan serves both samples.
  virtual std::unique_ptr<VariablePlan> PrepareVariable(Samples samples) = 0;
};

}  // namespace epforge
