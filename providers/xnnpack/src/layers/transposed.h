#pragma once

#include "layers/layer.h"
#include "layers/weights.h"

namespace epforge::xnnpack {

// Null unless `op` is a transposed convolution with a weight that is infinite or NaN.
std::unique_ptr<Layer> CreatePlainTransposedLayer(const Op& op, const LayerWeights& weights);

}  // namespace epforge::xnnpack
