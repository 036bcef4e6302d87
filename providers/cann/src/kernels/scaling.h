// Float32 products on a matrix unit that takes only float16. Operands are divided by powers of two,
// which is exact, until they fit. The host never sees the data, so every step is always taken.
#pragma once

#include "kernels/packed_filters.h"
#include "kernels/packed_matrix.h"

namespace epforge::cann {

// A band reaches this far below its largest element. A scale is a power of four, so up to two of
// float16's exponents stay unused.
inline constexpr int kBandExponents = kHighestExponent - kLowestExponent - 2;
// So many bands, each right below the last, hold every float32 number.
inline constexpr int64_t kAllBands = 10;
// A convolution's result is float16 too, so an input times the sum of a filter's magnitudes must
// fit that. This is the exponent that the sums stay below.
inline constexpr int kHighestFilterSum = 8;

// At load. It spares the launches that would fill the constants in each run.
void KeepScalingConstants(Chip& chip, const Kernels::Keep& keep);

// Each multiplies [batch, rows, depth] by [batch, depth, columns]. All three are contiguous.

// Keeps float32's range and about three digits, with one product.
void MultiplyScaled(Launcher& l, const Tensor& left, const Tensor& right, const Tensor& out);
// Keeps float32's range, digits, infinities and NaN, with 28. docs/cann.md says how many
// sizes of element that holds for.
void MultiplySplit(Launcher& l, const Tensor& left, const Tensor& right, const Tensor& out);

// Multiplies contiguous float32 rows by a packed matrix, in the session's precision. It returns the
// result, which is `spare` unless that would take a copy.
Tensor MultiplyPacked(Launcher& l, const Tensor& rows, const PackedMatrix& matrix,
                      const Tensor& spare);
// About how much temporary memory that takes for each row.
int64_t BytesPerRow(const PackedMatrix& matrix);

// A convolution's weight in four axes, of which the first and the third choose the output channel.
Shape FiltersOf(const Op& op, const Shape& weight);

// Launches the operation's convolution of any batch of images, without a bias.
using Convolver =
    std::function<void(const Tensor& images, const Tensor& weight, const Tensor& out)>;

// Computes a float32 Conv or ConvTranspose to about three digits, although `convolve` rounds its
// operands and its result to float16. It is given twice the operation's batch. `packed` may be
// null.
void ConvolveScaled(Launcher& l, const PackedFilters* packed, const Convolver& convolve);

}  // namespace epforge::cann
