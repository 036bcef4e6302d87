#pragma once

#include "ops/launcher.h"

namespace epforge::cuda {

// The ways to convolve, best first. cuDNN's two algorithms are those for NHWC filters, and the
// first is the one that uses tensor cores. Unlike Winograd's and the FFT, both compute an output
// from its own window alone.
enum ConvolutionCandidate { kFusedPrecomputed, kPrecomputed, kImplicit, kOurConvolution };

// Each does the work of one of our kernels, for up to two spatial axes. It throws `Unsuitable`
// where cuDNN cannot.
void ConvolveWithCudnn(Launcher& l, const Convolve& convolve, Place weight,
                       const Finishing& finish);
void PoolWithCudnn(Launcher& l, const Pooling& pooling);

}  // namespace epforge::cuda
