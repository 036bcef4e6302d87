#pragma once

#include "layers/layer.h"
#include "layers/weights.h"

namespace epforge::xnnpack {

// Null unless `op` is a float convolution in which each channel has one filter of its own.
std::unique_ptr<Layer> CreateDepthwiseLayer(const Op& op, const LayerWeights& weights);

}  // namespace epforge::xnnpack
