// Gives a backend what it can run in place of what it cannot.
#pragma once

#include "backend.h"

namespace epforge {

// Runs these three in their order. None needs shapes, and they may leave unused operations.
void Adapt(Graph& graph, const Backend& backend);

// For a backend that has ByteMatMul, it computes MatMulInteger, and a product of dequantised bytes
// with a dequantised weight.
void MultiplyAsIntegers(Graph& graph, const Backend& backend);
// A kind without a kernel becomes its parts. `Specialize` does that where those depend on shapes.
void Decompose(Graph& graph, const Backend& backend);
// What the backend lacks for float16 or bfloat16 is computed in float. A result stays in float
// until a product or a Cast needs it rounded, or it leaves the graph.
void Widen(Graph& graph, const Backend& backend);

// Removes the operations from `first` on, unless the backend can run them all.
bool KeepIfAccepted(Graph& graph, size_t first, const Backend& backend);

// Throws a `Refusal`, unless the backend can run all that a plan may make of `op`.
void CheckWithParts(Graph& graph, const Op& op, const Backend& backend);
// The cause of that refusal, if there is one.
std::optional<Cause> ObjectionTo(Graph& graph, const Op& op, const Backend& backend);

}  // namespace epforge
