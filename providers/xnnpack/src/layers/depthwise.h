#pragma once

#include "layers/layer.h"
#include "layers/weights.h"

namespace epforge::xnnpack {

// Null unless `op` is a float convolution in which each channel has one filter of its own.
std::unique_ptr<Layer> CreateDepthwiseLayer(const Op& op, const LayerWeights& weights);
// Null unless such a layer comes next.
std::unique_ptr<Layer> RestoreDepthwiseLayer(const Op& op, const LayerWeights& weights,
                                             ArchiveReader& archive);

}  // namespace epforge::xnnpack
