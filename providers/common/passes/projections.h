// Attention's queries, keys and values as one product and one transposition.
#pragma once

#include "passes/epilogue.h"

namespace epforge {

// At load, after `Fold`. Three products of one input that are each cut into heads become one
// product and three Slices. The constant folder then joins their weights.
void JoinProjections(Graph& graph, const FusionTest& accepts);

// In a plan. Where an Attention's heads come from the thirds of one tensor, a single Transpose
// stacks them all, and the Attention reads that stack. See `Attending::layers`.
void StackHeads(Graph& graph);

// The same without that Transpose, for a kernel that finds each head where the product left it. Its
// result is in the order that the next product reads, so `ToChannelsLast` then removes the
// Transpose behind it too. See `Attending::interleaved`.
void InterleaveHeads(Graph& graph, const FusionTest& accepts);

}  // namespace epforge
