#pragma once

#include <functional>

#include "graph/graph.h"

namespace epforge {

// Whether the backend can run an operation in a fused form.
using FusionTest = std::function<bool(const Graph&, const Op&)>;

// In a specialised graph, offers each operation the Add, Relu or Clip that alone reads its result.
// An addend of the result's shape becomes the epilogue's residual, and one that has an element for
// each of MatMul's columns becomes its bias.
void FuseEpilogues(Graph& graph, const FusionTest& accepts);

// The same, and it also offers a GELU or a SiLU, for `Epilogue::activation`.
void FuseActivations(Graph& graph, const FusionTest& accepts);

// `epilogue` followed by a Relu or a Clip. Nothing for any other operation, or for bounds that
// two floats cannot express.
std::optional<Epilogue> Clamped(Epilogue epilogue, const Op& activation);

// Whether `addend` has an element for each column of a plain MatMul. It needs only the shapes of
// that and of the weight.
bool IsBiasOf(const Graph& graph, const Op& product, ValueId addend);

}  // namespace epforge
