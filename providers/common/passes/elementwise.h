// Fusions of elementwise operations, for a device on which each launch has a price. They run in a
// plan, after the epilogues and the layout have had their pick.
#pragma once

#include "passes/epilogue.h"

namespace epforge {

// A LayerNorm absorbs up to two Adds before it, and becomes a SumNorm. An RmsNorm absorbs one.
void FuseSums(Graph& graph, const FusionTest& accepts);

// Makes a Chain of each row of elementwise operations whose inner results nothing else reads.
void FuseChains(Graph& graph, const FusionTest& accepts);

}  // namespace epforge
