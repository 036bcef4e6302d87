#include "passes/memory.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "ops/definition.h"

namespace epforge {
namespace {

// Each call takes logarithmic time, as a long sequence keeps thousands of values alive.
class Arena {
 public:
  // The offset of the tightest gap that holds `bytes`, or else the end of what is in use.
  size_t Take(size_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) return std::exchange(end_, end_ + bytes);
    const auto [size, offset] = *fit;
    RemoveGap(offset);
    if (size > bytes) AddGap(offset + bytes, size - bytes);
    return offset;
  }

  void Release(size_t offset, size_t bytes) {
    size_t stop = offset + bytes;
    if (gaps_.count(stop)) stop += RemoveGap(stop);
    if (const auto next = gaps_.lower_bound(offset); next != gaps_.begin()) {
      const auto [start, size] = *std::prev(next);
      if (start + size == offset) offset -= RemoveGap(start);
    }
    if (stop == end_) {
      end_ = offset;
    } else {
      AddGap(offset, stop - offset);
    }
  }

 private:
  void AddGap(size_t offset, size_t size) {
    gaps_.emplace(offset, size);
    by_size_.emplace(size, offset);
  }

  // Returns its size.
  size_t RemoveGap(size_t offset) {
    const size_t size = gaps_.extract(offset).mapped();
    by_size_.erase({size, offset});
    return size;
  }

  std::map<size_t, size_t> gaps_;
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t end_ = 0;
};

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

  Arena arena;
  const auto footprint = [&](ValueId id) { return rules.Footprint(graph.BytesOf(id)); };
  std::vector<std::optional<size_t>> offsets(graph.values.size());
  for (const Op& op : graph.ops) {
    const size_t outputs = Is(op, kAliases) ? 0 : op.OutputCount();
    for (size_t i = 0; i < outputs; ++i) {
      const ValueId id = op.Output(i);
      const size_t bytes = footprint(id);
      if (leaves[id] || bytes == 0) continue;
      const size_t offset = arena.Take(bytes);
      offsets[id] = offset;
      layout.offsets.emplace_back(id, offset);
      layout.arena_bytes = std::max(layout.arena_bytes, offset + bytes);
    }
    const auto release = [&](ValueId owner, const Op* reader) {
      if (last_reader[owner] != reader || !offsets[owner]) return;
      arena.Release(*std::exchange(offsets[owner], std::nullopt), footprint(owner));
    };
    for (ValueId id : op.inputs) release(layout.owner[id], &op);
    // A kernel writes all its outputs, also those that nothing reads.
    for (size_t i = 0; i < outputs; ++i) release(op.Output(i), nullptr);
  }
  return layout;
}

}  // namespace epforge
