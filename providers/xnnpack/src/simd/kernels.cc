// Plain loops here are written so that the compiler vectorises them.

#include "simd/activations.h"
#include "simd/statistics.h"
#include "simd/windows.h"
#include "simd/winograd.h"

namespace epforge::xnnpack {
namespace {

void AddClamp(const float* a, const float* b, float* y, size_t count, float low, float high) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    Store(y + i, Clamp(Load(a + i) + Load(b + i), Splat(low), Splat(high)));
  }
  for (; i < count; ++i) y[i] = Clamp(a[i] + b[i], low, high);
}

// For a row whose sums or squares leave the range of floats.
void LayerNormInDoubles(const float* x, const float* scale, const float* bias, float* y,
                        size_t count, float epsilon) {
  double mean = 0;
  for (size_t i = 0; i < count; ++i) mean += x[i];
  mean /= count;
  double squares = 0;
  for (size_t i = 0; i < count; ++i) squares += (x[i] - mean) * (x[i] - mean);
  const double factor = 1 / __builtin_sqrt(squares / count + epsilon);
  for (size_t i = 0; i < count; ++i) {
    y[i] = (x[i] - mean) * factor * (scale ? scale[i] : 1) + (bias ? bias[i] : 0);
  }
}

void LayerNorm(const float* x, const float* scale, const float* bias, float* y, size_t count,
               float epsilon) {
  const float mean = Mean(x, count, [](auto value) { return value; });
  const float variance =
      Mean(x, count, [=](auto value) { return (value - mean) * (value - mean); }) + epsilon;
  // The rounding of a mean that is large beside the deviations would show in them.
  const bool suits = variance > 0x1p-100f && variance < 0x1p100f && mean * mean < 256 * variance;
  if (!suits) return LayerNormInDoubles(x, scale, bias, y, count, epsilon);
  const float factor = 1 / __builtin_sqrtf(variance);
  for (size_t i = 0; i < count; ++i) {
    y[i] = (x[i] - mean) * factor * (scale ? scale[i] : 1) + (bias ? bias[i] : 0);
  }
}

void RmsNorm(const float* x, const float* scale, float* y, size_t count, float epsilon) {
  const float squares = Mean(x, count, [](auto value) { return value * value; });
  const float factor = 1 / __builtin_sqrtf(squares + epsilon);
  for (size_t i = 0; i < count; ++i) y[i] = x[i] * factor * scale[i];
}

void Rotate(const float* x, const float* cosines, const float* sines, float* __restrict y,
            size_t pairs, bool interleaved) {
  const auto turn = [&](size_t a, size_t b) {
    y[a] = x[a] * cosines[a] - x[b] * sines[a];
    y[b] = x[b] * cosines[b] + x[a] * sines[b];
  };
  if (interleaved) {
    for (size_t i = 0; i < pairs; ++i) turn(2 * i, 2 * i + 1);
  } else {
    for (size_t i = 0; i < pairs; ++i) turn(i, pairs + i);
  }
}

// A NaN reaches every result through the sum.
[[gnu::flatten]] void Softmax(const float* x, float* y, size_t count, float scale,
                              const float* bias) {
  if (scale != 1 || bias) {
    for (size_t i = 0; i < count; ++i) y[i] = x[i] * scale + (bias ? bias[i] : 0);
    x = y;
  }
  const float most = Extreme(x, count, x[0], kGreater);
  for (size_t i = 0; i < count; ++i) y[i] = Exp(x[i] - most);
  const float factor = 1 / (Mean(y, count, [](auto value) { return value; }) * count);
  for (size_t i = 0; i < count; ++i) y[i] *= factor;
}

[[gnu::flatten]] void SoftmaxColumns(const float* x, float* y, size_t rows, size_t columns,
                                     size_t stride) {
  const auto each = [&](const auto& body) {
    for (size_t row = 0; row < rows; ++row) {
      for (size_t i = 0; i < columns; ++i) body(i, row * stride + i);
    }
  };
  float most[kSoftmaxColumns];
  double sums[kSoftmaxColumns] = {};
  float factors[kSoftmaxColumns];
  for (size_t i = 0; i < columns; ++i) most[i] = x[i];
  each([&](size_t i, size_t at) { most[i] = Max(most[i], x[at]); });
  each([&](size_t i, size_t at) { sums[i] += y[at] = Exp(x[at] - most[i]); });
  for (size_t i = 0; i < columns; ++i) factors[i] = 1 / static_cast<float>(sums[i]);
  each([&](size_t i, size_t at) { y[at] *= factors[i]; });
}

// As unsigned integers, negative floats are the greatest, and as signed ones, positive floats are.
// Either way a NaN lies beyond the infinity of its sign.
Range RangeOf(const float* x, size_t count) {
  uint32_t negative = 0;
  int32_t positive = 0;
  for (size_t i = 0; i < count; ++i) {
    negative = Max(negative, BitsAs<uint32_t>(x[i]));
    positive = Max(positive, BitsAs<int32_t>(x[i]));
  }
  const float least = BitsAs<float>(negative);
  return {Min(0.0f, least), least != least ? least : BitsAs<float>(positive)};
}

// It divides, as ONNX does. XNNPACK multiplies by the reciprocal, which moves ties.
void Quantize(const float* x, uint8_t* y, size_t count, float scale, int zero_point, int lowest) {
  const float low = lowest - zero_point;
  for (size_t i = 0; i < count; ++i) {
    float steps = x[i] / scale;
    steps = steps > low ? steps : low;
    steps = steps < low + 255 ? steps : low + 255;
    y[i] = BitsAs<uint32_t>(steps + kRounder) + zero_point;
  }
}

void Dequantize(const uint8_t* x, float* y, size_t count, float scale, int zero_point, int lowest) {
  const uint8_t sign = lowest;
  for (size_t i = 0; i < count; ++i) y[i] = ((x[i] ^ sign) + lowest - zero_point) * scale;
}

}  // namespace

const VectorKernels EPFORGE_VECTOR_KERNELS{
    kTransforms<F2>, kTransforms<F4>, kActivations, MaxPool,  AveragePool,
    Depthwise,       AddClamp,        LayerNorm,    RmsNorm,  Rotate,
    Softmax,         SoftmaxColumns,  RangeOf,      Quantize, Dequantize};

}  // namespace epforge::xnnpack
