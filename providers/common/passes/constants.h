// Computes once, at load, what depends only on weights: a cast, a transposition, a dequantisation.
#pragma once

#include <functional>
#include <map>

#include "graph/graph.h"

namespace epforge {

// Gives the same text the same `Value::weight` in every partition of a session.
using WeightNumbering = std::function<int(const std::string& recipe)>;

// It owns the large results, so it must last until the graph is loaded.
class ConstantFolder {
 public:
  explicit ConstantFolder(WeightNumbering numbering) : numbering_(std::move(numbering)) {}

  // It leaves an operation of a `spared` kind, and one whose result leaves the graph. It also
  // leaves a result that is larger than its inputs, unless that unpacks a weight or a pass has
  // declared it constant.
  void Fold(Graph& graph, KindSet spared = {});

 private:
  bool Replace(Graph& graph, const Op& op);

  const WeightNumbering numbering_;
  std::map<ValueId, std::shared_ptr<const HostTensor>> results_;
};

}  // namespace epforge
