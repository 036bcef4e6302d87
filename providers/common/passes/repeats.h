#pragma once

#include "graph/graph.h"

namespace epforge {

// In a plan, before any epilogue is fused. An operation that repeats an earlier one gives way to
// it, as when each layer makes the same attention mask from the same lengths.
void RemoveRepeats(Graph& graph);

}  // namespace epforge
