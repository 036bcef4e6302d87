#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "graph/text.h"
#include "passes/specialize.h"
#include "passes/uses.h"

namespace epforge {

void ShareRotaryTables(Graph& graph) {
  const auto rotates = [](const Op& op) { return op.kind == OpKind::kRotary; };
  if (std::none_of(graph.ops.begin(), graph.ops.end(), rotates)) return;

  // For each value, the first that is computed in the same way.
  std::vector<ValueId> first(graph.values.size());
  std::iota(first.begin(), first.end(), 0);
  std::unordered_map<std::string, ValueId> recipes;
  const auto name = [&](ValueId id) {
    const Value& value = graph.values[id];
    if (!value.host || value.weight != kNoWeight) return Text("%", first[id]);
    const std::vector<uint8_t>& bytes = value.host->bytes();
    return Text(Name(value.type), *value.shape).append(bytes.begin(), bytes.end());
  };
  constexpr KindSet kSteps{OpKind::kGather, OpKind::kConcat, OpKind::kReshape, OpKind::kCast};
  for (Op& op : graph.ops) {
    if (rotates(op)) op.inputs = {op.inputs[0], first[op.inputs[1]], first[op.inputs[2]]};
    if (!kSteps.Has(op.kind) || op.quantized) continue;
    std::string recipe = Text(Name(op.kind), Name(graph.TypeOf(op.output)),
                              graph.ShapeOf(op.output), Print(op.attributes));
    for (ValueId id : op.inputs) recipe += name(id);
    first[op.output] = recipes.emplace(std::move(recipe), op.output).first->second;
  }
  RemoveUnusedOps(graph);
}

}  // namespace epforge
