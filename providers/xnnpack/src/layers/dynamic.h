// Products whose input is quantised in each run, as DynamicQuantizeLinear does it.
#pragma once

#include "layers/layer.h"
#include "layers/outliers.h"

namespace epforge::xnnpack {

struct DynamicQuantization {
  // No byte can hold a NaN or an infinity, so the scale is not finite if the tensor is not.
  float scale;
  // For uint8.
  uint8_t zero_point;
};

// The one scale and zero point that ONNX gives a whole tensor.
DynamicQuantization ChooseQuantization(Threads& threads, const float* x, size_t count);

// For int8 weights that XNNPACK has packed, but for the `outliers`. Both outlive the kernel.
void LowerDynamicProduct(Lowering& lowering, const void* packed,
                         const std::vector<Outlier>& outliers, size_t depth, size_t columns);

// For the weights that XNNPACK's integer kernels do not take. Null unless `op` is such a product.
std::unique_ptr<Layer> CreateDynamicFloatLayer(const Op& op, const LayerWeights& weights);
// Null unless such a layer comes next.
std::unique_ptr<Layer> RestoreDynamicFloatLayer(const Op& op, const LayerWeights& weights,
                                                ArchiveReader& archive);

}  // namespace epforge::xnnpack
