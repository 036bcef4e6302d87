// Converting elements as CANN's kernels do, which for some pairs of types is by way of a third.
#pragma once

#include "core/chips.h"
#include "core/tensor.h"

namespace cann_emulator {

// The shapes are equal.
void Convert(Chip chip, const Tensor& from, const Tensor& to);

}  // namespace cann_emulator
