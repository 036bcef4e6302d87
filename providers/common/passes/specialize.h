// From a partition to the graph that a backend prepares.
#pragma once

#include "backend.h"

namespace epforge {

// `graph` comes with its inputs' shapes, and with the contents that `PlaceOnHost` asked for. It
// is left with every shape known, and with only those operations that have work to do.
void Specialize(Graph& graph, const Backend& backend);

// These are its steps, in their order.

// Infers the shapes, evaluates shape arithmetic, and decomposes the kinds whose parts depend on
// shapes. An operation whose results are empty goes.
void Resolve(Graph& graph, const Backend& backend);
// Does that for one operation, and appends what is left of it to the graph. It has its shapes,
// unless it is composite.
void Settle(Graph& graph, Op op, const Backend& backend);
// Each layer of a decoder looks up the same cosines and sines. This leaves it to the first.
void ShareRotaryTables(Graph& graph);
// Replaces the spelled-out forms of LayerNorm, RmsNorm, rotary embedding, GELU and SiLU, where the
// backend has the whole.
void Fuse(Graph& graph, const Backend& backend);
// The same for scaled dot-product attention. For other backends it is spelled out anew, if that
// spares repeated keys or many scores.
void FuseAttention(Graph& graph, const Backend& backend);
// Spares backends the corner cases, by each kind's rule: an operation that moves nothing becomes a
// view, no operand is empty, and indices that the host knows are in range and not negative.
void Simplify(Graph& graph);

}  // namespace epforge
