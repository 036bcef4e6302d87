// Float32 products on a matrix unit that takes only float16. Operands are divided by powers of two,
// which is exact, until they fit. The host never sees the data, so every step is always taken.
#pragma once

#include "kernels/launcher.h"

namespace epforge::cann {

// Each multiplies [batch, rows, depth] by [batch, depth, columns]. All three are contiguous.

// Keeps float32's range and about three digits, with one product.
void MultiplyScaled(Launcher& l, const Tensor& left, const Tensor& right, const Tensor& out);
// Keeps float32's range, digits, infinities and NaN, with 28. docs/cann.md says how many
// sizes of element that holds for.
void MultiplySplit(Launcher& l, const Tensor& left, const Tensor& right, const Tensor& out);

// Launches the operation's convolution of any batch of images, without a bias.
using Convolver =
    std::function<void(const Tensor& images, const Tensor& weight, const Tensor& out)>;

// Computes a float32 Conv or ConvTranspose to about three digits, although `convolve` rounds its
// operands and its result to float16. It is given twice the operation's batch.
void ConvolveScaled(Launcher& l, const Convolver& convolve);

}  // namespace epforge::cann
