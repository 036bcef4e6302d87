#include "passes/repeats.h"

#include <numeric>
#include <unordered_map>

#include "graph/text.h"
#include "ops/definition.h"
#include "passes/uses.h"

namespace epforge {

void RemoveRepeats(Graph& graph) {
  std::vector<ValueId> standing_for(graph.values.size());
  std::iota(standing_for.begin(), standing_for.end(), 0);
  std::unordered_map<std::string, ValueId> first_by_text;
  const auto first_like = [&](ValueId id, std::string_view origin) {
    const std::string text = Text(Name(graph.TypeOf(id)), graph.ShapeOf(id), origin);
    return first_by_text.emplace(text, id).first->second;
  };
  // Each node's importer makes constants of its own.
  std::unordered_map<ValueId, ValueId> equal_constants;
  const auto identity_of = [&](ValueId id) {
    const Value& value = graph.values[id];
    if (!value.host || value.host->count() > kMaxHostElements) return id;
    const auto [entry, is_new] = equal_constants.emplace(id, id);
    const auto& bytes = value.host->bytes();
    if (is_new) entry->second = first_like(id, "=" + std::string(bytes.begin(), bytes.end()));
    return entry->second;
  };
  for (Op& op : graph.ops) {
    Shape operands;
    for (ValueId& id : op.inputs) operands.push_back(identity_of(id = standing_for[id]));
    // A cache may be extended in place.
    if (op.OutputCount() > 1 || op.quantized || op.epilogue.Any() || Is(op, kHasSpans)) continue;
    standing_for[op.output] =
        first_like(op.output, Text(Name(op.kind), operands, Print(op.attributes)));
  }
  RemoveUnusedOps(graph);
}

}  // namespace epforge
