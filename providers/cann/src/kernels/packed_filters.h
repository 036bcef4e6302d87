// A convolution's constant weight, prepared at load for a matrix unit that takes only float16.
#pragma once

#include "kernels/packing.h"

namespace epforge::cann {

// The operation keeps its own weight and bias too.
struct PackedFilters {
  // In float16 or in the matrix unit's format, with the bias to go with it.
  std::optional<Tensor> converted;
  std::optional<Tensor> bias;
  // For `Feeding::kScaled`, where each filter is divided by the square of its root. Without a
  // converted weight, there is one in float32.
  std::optional<Tensor> roots;
  std::optional<Tensor> scaled;
  // Owns the object that `converted` may refer to.
  std::shared_ptr<aclTensor> object;
};

std::optional<Packing> PackingOfFilters(const Graph& graph, const Op& op, const Chip& chip);
int64_t PackFilters(const Graph& graph, const Op& op, Chip& chip, const Kernels::Keep& keep);

}  // namespace epforge::cann
