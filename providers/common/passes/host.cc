#include "passes/host.h"

#include <algorithm>

#include "ops/definition.h"
#include "passes/decompose.h"

namespace epforge {

bool ShapeArithmetic::Includes(const Graph& graph, const Op& op) {
  derived_.resize(graph.values.size());
  const auto derived = [&](ValueId id) -> bool { return derived_[id]; };
  const auto known = [&](ValueId id) { return derived_[id] || graph.values[id].host; };
  const bool included =
      Is(op, kPlanned) ||
      (CanEvaluate(op) && std::all_of(op.inputs.begin(), op.inputs.end(), known) &&
       std::any_of(op.inputs.begin(), op.inputs.end(), derived));
  for (ValueId id : op.Outputs()) derived_[id] = included;
  return included;
}

std::vector<bool> PlaceOnHost(Graph& graph, const Backend& backend) {
  ShapeArithmetic arithmetic;
  for (Op& op : graph.ops) {
    // What the backend refuses was taken as arithmetic on a shape from an earlier partition.
    op.on_host = arithmetic.Includes(graph, op) || ObjectionTo(graph, op, backend);
  }
  std::vector<bool> needed(graph.values.size());
  for (auto op = graph.ops.rbegin(); op != graph.ops.rend(); ++op) {
    for (ValueId id : op->Outputs()) op->on_host = op->on_host || needed[id];
    for (ValueId id : op->parameters) {
      if (id != kNoValue) needed[id] = true;
    }
    if (!op->on_host || Is(*op, kMeasures)) continue;
    if (!CanEvaluate(*op) && !CanCount(graph, *op)) {
      Fail(op->node, " can run neither on the device nor while planning");
    }
    for (ValueId id : op->inputs) needed[id] = true;
  }
  std::vector<bool> inputs;
  for (ValueId id : graph.inputs) inputs.push_back(needed[id] && !graph.values[id].constant);
  return inputs;
}

}  // namespace epforge
