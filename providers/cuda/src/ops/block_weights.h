// A BlockMatMul's weights stay quantised on the GPU. One allocation has the levels as the model
// orders them, then the scales, then any zero points.
#pragma once

#include "arguments.h"
#include "kernel.h"

namespace epforge::cuda {

// These four are for `Kernels`.
Packing PackingOfBlocks(const Graph& graph, const Op& op);
Packing SavedPackingOfBlocks(const Graph& graph, const Op& op);
size_t BytesOfBlocks(const Graph& graph, const Op& op);
int64_t PackBlocks(const Graph& graph, const Op& op, const Kernels::Keep& keep);

// Where a kernel finds them. The addresses last as long as the session.
BlockWeights PackedBlocks(const Graph& graph, const Op& op);

}  // namespace epforge::cuda
