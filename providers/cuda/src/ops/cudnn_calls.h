#pragma once

#include "ops/launcher.h"

namespace epforge::cuda {

// Each does the work of one of our kernels, for up to two spatial axes. It returns false where
// cuDNN cannot, and parts of the output may have been written by then.
bool ConvolveWithCudnn(const Launcher& l, const Convolve& convolve);
bool PoolWithCudnn(const Launcher& l, const Pooling& pooling);

}  // namespace epforge::cuda
