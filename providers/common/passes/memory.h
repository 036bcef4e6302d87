#pragma once

#include "kernel.h"

namespace epforge {

struct MemoryLayout {
  // For each value, the one whose memory it uses: itself, unless it is a view.
  std::vector<ValueId> owner;
  // The owners that are in the arena, with their offsets. Inputs, outputs and constants are not.
  std::vector<std::pair<ValueId, size_t>> offsets;
  size_t arena_bytes = 0;
};

// Values whose lifetimes do not meet share memory. No output overlaps its operation's inputs.
MemoryLayout PlanMemory(const Graph& graph, const MemoryRules& rules);

}  // namespace epforge
