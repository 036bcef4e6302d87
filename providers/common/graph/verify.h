#pragma once

#include "graph/graph.h"

namespace epforge {

enum class Phase {
  // Shapes may be unknown.
  kLoaded,
  // Every shape is known, and no parameter or operation on the host is left.
  kPlanned,
};

// Fails unless each value has a known type and one source, which comes before all its readers.
// `VerifyOperations`, in ops/definition.h, also knows the kinds.
void Verify(const Graph& graph, Phase phase);

}  // namespace epforge
