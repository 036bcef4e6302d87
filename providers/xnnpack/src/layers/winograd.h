#pragma once

#include "layers/layer.h"
#include "layers/weights.h"

namespace epforge::xnnpack {

// Whether a quantised convolution is faster in float, by Winograd's method, than on integers.
bool PrefersWinogradToIntegers(const Graph& graph, const Op& op);

// Null unless `op` is a 3x3 convolution that Winograd's method makes faster.
std::unique_ptr<Layer> CreateWinogradLayer(const Graph& graph, const Op& op,
                                           const LayerWeights& weights);
// Null unless such a layer comes next.
std::unique_ptr<Layer> RestoreWinogradLayer(const Graph& graph, const Op& op,
                                            const LayerWeights& weights, ArchiveReader& archive);

}  // namespace epforge::xnnpack
