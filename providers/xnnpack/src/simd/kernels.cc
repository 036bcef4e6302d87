// Plain loops here are written so that the compiler vectorises them.

#include "simd/activations.h"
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

// `term` takes a float and a vector alike.
template <class Term>
float Mean(const float* x, size_t count, const Term& term) {
  // Short runs hide the latency of additions, and keep a long row's sum accurate.
  constexpr size_t kRun = 16 * kLanes;
  double total = 0;
  size_t i = 0;
  while (i + 2 * kLanes <= count) {
    Vector sums[2] = {};
    for (const size_t end = i + kRun; i < end && i + 2 * kLanes <= count; i += 2 * kLanes) {
      sums[0] += term(Load(x + i));
      sums[1] += term(Load(x + i + kLanes));
    }
    total += SumOf(sums[0] + sums[1]);
  }
  for (; i < count; ++i) total += term(x[i]);
  return total / count;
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

// `pick` is `Min` or `Max`. A NaN may be ignored.
template <class Pick>
float Extreme(const float* x, size_t count, float start, const Pick& pick) {
  if (count < kLanes) {
    for (size_t i = 0; i < count; ++i) start = pick(start, x[i]);
    return start;
  }
  Vector lanes[2] = {Splat(start), Load(x + count - kLanes)};
  size_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    lanes[0] = pick(lanes[0], Load(x + i));
    lanes[1] = pick(lanes[1], Load(x + i + kLanes));
  }
  if (i + kLanes <= count) lanes[0] = pick(lanes[0], Load(x + i));
  return Fold(pick(lanes[0], lanes[1]), pick);
}

constexpr auto kGreater = [](auto a, auto b) { return Max(a, b); };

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
    kTransforms<F2>, kTransforms<F4>, kActivations,   MaxPool, AveragePool, Depthwise, AddClamp,
    LayerNorm,       Softmax,         SoftmaxColumns, RangeOf, Quantize,    Dequantize};

}  // namespace epforge::xnnpack
