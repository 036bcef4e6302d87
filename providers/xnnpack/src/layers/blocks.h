// Products whose weights are quantised in blocks, and stay so.
#pragma once

#include "layers/layer.h"

namespace epforge::xnnpack {

// For a BlockMatMul in a graph that is being loaded. `memory` outlives the layer.
std::unique_ptr<Layer> CreateBlockLayer(const Graph& graph, const Op& op, Slabs& memory);
std::unique_ptr<Layer> RestoreBlockLayer(const Graph& graph, const Op& op, Slabs& memory,
                                         ArchiveReader& archive);

}  // namespace epforge::xnnpack
