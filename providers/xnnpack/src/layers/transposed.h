#pragma once

#include "layers/layer.h"
#include "layers/weights.h"

namespace epforge::xnnpack {

// Null unless `op` is a transposed convolution with a weight that is infinite or NaN.
std::unique_ptr<Layer> CreatePlainTransposedLayer(const Op& op, const LayerWeights& weights);
// Null unless such a layer comes next.
std::unique_ptr<Layer> RestorePlainTransposedLayer(const Op& op, const LayerWeights& weights,
                                                   ArchiveReader& archive);

}  // namespace epforge::xnnpack
