#include "passes/uses.h"

#include "ops/definition.h"

namespace epforge {

Uses::Uses(const Graph& graph) : producers_(graph.values.size()), readers_(graph.values.size()) {
  for (const Op& op : graph.ops) {
    for (size_t i = 0; i < op.OutputCount() && !op.on_host; ++i) producers_[op.Output(i)] = &op;
    if (Is(op, kMeasures)) continue;
    for (ValueId id : op.inputs) ++readers_[id];
  }
  for (ValueId id : graph.outputs) ++readers_[id];
}

const Op* Uses::Producer(ValueId id, OpKind kind) const {
  const Op* op = Producer(id);
  return op && op->kind == kind ? op : nullptr;
}

void RemoveUnusedOps(Graph& graph) {
  std::vector<bool> used(graph.values.size());
  const auto is_used = [&](const Op& op) {
    for (size_t i = 0; i < op.OutputCount(); ++i) {
      if (used[op.Output(i)]) return true;
    }
    return false;
  };
  for (ValueId id : graph.outputs) used[id] = true;
  for (auto op = graph.ops.rbegin(); op != graph.ops.rend(); ++op) {
    if (!is_used(*op)) continue;
    for (ValueId id : op->inputs) used[id] = true;
    for (ValueId id : op->parameters) {
      if (id != kNoValue) used[id] = true;
    }
  }
  RemoveOps(graph, [&](const Op& op) { return !is_used(op); });
}

}  // namespace epforge
