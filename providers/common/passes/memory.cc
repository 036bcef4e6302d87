#include "passes/memory.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "ops/definition.h"

namespace epforge {
namespace {

// The offset of the tightest gap between `live` ranges that holds `bytes`, or else their end.
size_t FindGap(const std::map<size_t, size_t>& live, size_t bytes) {
  size_t end = 0;
  size_t best = 0;
  size_t best_gap = SIZE_MAX;
  for (const auto& [offset, size] : live) {
    const size_t gap = offset - end;
    if (gap >= bytes && gap < best_gap) {
      best = end;
      best_gap = gap;
    }
    end = offset + size;
  }
  return best_gap == SIZE_MAX ? end : best;
}

}  // namespace

MemoryLayout PlanMemory(const Graph& graph, const MemoryRules& rules) {
  MemoryLayout layout;
  layout.owner.resize(graph.values.size());
  std::iota(layout.owner.begin(), layout.owner.end(), 0);
  std::vector<const Op*> last_reader(graph.values.size());
  for (const Op& op : graph.ops) {
    if (Is(op, kAliases)) layout.owner[op.output] = layout.owner[op.inputs[0]];
    for (ValueId id : op.inputs) last_reader[layout.owner[id]] = &op;
  }
  std::vector<bool> leaves(graph.values.size());
  for (ValueId id : graph.outputs) leaves[layout.owner[id]] = true;

  std::map<size_t, size_t> live;
  std::vector<std::optional<size_t>> offsets(graph.values.size());
  for (const Op& op : graph.ops) {
    const size_t outputs = Is(op, kAliases) ? 0 : op.OutputCount();
    for (size_t i = 0; i < outputs; ++i) {
      const ValueId id = op.Output(i);
      const size_t bytes = rules.Footprint(graph.BytesOf(id));
      if (leaves[id] || bytes == 0) continue;
      const size_t offset = FindGap(live, bytes);
      live.emplace(offset, bytes);
      offsets[id] = offset;
      layout.offsets.emplace_back(id, offset);
      layout.arena_bytes = std::max(layout.arena_bytes, offset + bytes);
    }
    const auto release = [&](ValueId owner, const Op* reader) {
      if (last_reader[owner] == reader && offsets[owner]) live.erase(*offsets[owner]);
    };
    for (ValueId id : op.inputs) release(layout.owner[id], &op);
    // A kernel writes all its outputs, also those that nothing reads.
    for (size_t i = 0; i < outputs; ++i) release(op.Output(i), nullptr);
  }
  return layout;
}

}  // namespace epforge
