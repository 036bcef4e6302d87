// Which operations run on quantised tensors, and how those are stored.
#pragma once

#include "graph/graph.h"

namespace epforge::xnnpack {

// The test for `Fold`.
bool CanFold(const Graph& graph, const Op& op, bool winograd);

// XNNPACK has per-channel weights only for int8 activations. So in a specialised graph, uint8
// tensors between quantised operations become int8, with 128 taken off them and their zero points.
void ToSigned(Graph& graph);

}  // namespace epforge::xnnpack
