// A model's constants: what they hold, and what a session's partitions know them by.
#pragma once

#include <unordered_map>

#include "graph/graph.h"
#include "ort/replacements.h"

namespace epforge {

// Gives a weight the same number in every partition of a session.
class WeightNumbers {
 public:
  // Two subgraphs may give one name to different weights, so from now on contents count too.
  void ExpectSubgraphs() { has_subgraphs_ = true; }
  int Of(const std::string& name, const TensorView& content);
  // For one that is computed from others at load.
  int OfDerived(const std::string& recipe);

 private:
  bool has_subgraphs_ = false;
  std::unordered_map<std::string, int> numbers_;
};

// The constants of the graphs that ORT passes in one call. Their contents last as long as this
// does.
class ModelConstants {
 public:
  struct Entry {
    // Absent for a value that arrives in each run.
    std::optional<Value> constant;
    // Whether it is a constant whose content ORT does not show.
    bool withheld = false;
    // Whether the content is a replacement, which a copy that ORT makes on a device would lack.
    bool replaced = false;
    // Why a node that reads it must stay on the CPU, or empty text.
    std::string obstacle = {};
  };

  // Without `numbers` the weights get none. `on_host` says where the provider's tensors lie.
  ModelConstants(const std::vector<const OrtGraph*>& graphs, const OrtSessionOptions* options,
                 bool on_host, WeightNumbers* numbers = nullptr);

  // `declared` is the value's type and shape.
  Entry Read(const OrtValueInfo* info, const Value& declared);

 private:
  Value ConstantOf(const std::string& name, const TensorView& content);

  // By the name of each value that is read.
  const std::map<std::string, int> readers_;
  const Replacements replacements_;
  const bool on_host_;
  WeightNumbers* const numbers_;
  std::unordered_map<std::string, int> numbered_;
};

}  // namespace epforge
