// Kernels read a convolution's filters with ONNX's second axis last.
#pragma once

#include "device/place.h"
#include "graph/view.h"

namespace epforge::cuda {

bool IsChannelsLastAlready(const Shape& filters);
View ChannelsLastView(const Shape& filters);

// Constant filters are reordered once, as they are uploaded. These three are for `Kernels`.
std::optional<Packing> PackingOfFilters(const Graph& graph, const Op& op);
std::optional<Packing> SavedPackingOfFilters(const Graph& graph, const Op& op);
int64_t PackFilters(const Graph& graph, const Op& op, const Kernels::Keep& keep);

// The handle is the address.
inline Place PackedFilters(const Op& op) { return {Place::kFixed, op.packed.handle}; }

}  // namespace epforge::cuda
