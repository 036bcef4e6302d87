// What importers and passes guarantee of a graph, checked for one that comes from a file.
#pragma once

#include "graph/graph.h"

namespace epforge {

// For a loaded graph. Fails unless its structure, types and attributes are such as plans and
// kernels rely on. Each plan checks the shapes, as it does for any model.
void CheckSoundness(const Graph& graph);

// These two are its parts, for one operation with the right number of inputs.
void CheckTypes(const Graph& graph, const Op& op);
void CheckAttributes(const Graph& graph, const Op& op);

}  // namespace epforge
