#pragma once

#include "ops/launcher.h"

namespace epforge::cuda {

// Each does the work of one of our kernels, for up to two spatial axes. It throws `Unsuitable`
// where cuDNN cannot.
void ConvolveWithCudnn(Launcher& l, const Convolve& convolve, Place weight,
                       const Finishing& finish);
void ConvolveTransposedWithCudnn(Launcher& l, const Convolve& convolve, Place weight,
                                 const Finishing& finish);
void PoolWithCudnn(Launcher& l, const Pooling& pooling);

}  // namespace epforge::cuda
