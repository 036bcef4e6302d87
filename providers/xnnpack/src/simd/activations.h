// Only for kernels.cc. XNNPACK's versions of these turn a NaN into a number with some instruction
// sets, or go wrong far from zero.
#pragma once

#include "simd/exponential.h"
#include "simd/kernels.h"

namespace epforge::xnnpack {
namespace {

inline float ExpMinusOne(float x) {
  const Exponential e(x);
  return (e.power - 1) + e.power * e.rest;
}

inline float Logistic(float x) { return x < -88 ? 0 : 1 / (1 + Exp(-x)); }

inline float Silu(float x) { return x * Logistic(x); }

inline float Tanh(float x) {
  const float growth = ExpMinusOne(2 * __builtin_fabsf(x));
  return __builtin_copysignf(growth / (growth + 2), x);
}

inline float HardSwish(float x) { return x * Clamp(x * (1.0f / 6) + 0.5f, 0.0f, 1.0f); }

// The binary logarithm of the normal distribution's tail beyond `x`. The fit keeps Gelu within
// 5e-7.
inline float TailExponent(float x) {
  const float a = Min(__builtin_fabsf(x), 14.0f);
  const float far = 8.0312783e-3f + a * (-7.8026297e-4f + a * (4.0594576e-5f - a * 8.2840237e-7f));
  const float near = -1.15113628f + a * (-0.45894188f + a * (-0.053246556f + a * far));
  return Max(a * near - 1, -127.0f);
}

// For `t` up to 0, and from -127, which gives 0.
inline float PowerOfTwo(float t) {
  constexpr float kBiasedRounder = kRounder + 127;
  const float shifted = t + kBiasedRounder;
  const float r = t - (shifted - kBiasedRounder);
  const float far = 0.055507338f + r * (9.6715131e-3f + r * 1.3264727e-3f);
  const float fraction = 1 + r * (0.69314698f + r * (0.24022242f + r * far));
  return BitsAs<float>(BitsAs<uint32_t>(shifted) << 23) * fraction;
}

// In one loop, the two polynomials would make a chain too long for the processor to overlap.
[[gnu::flatten]] void Gelu(const float* x, float* y, size_t count) {
  constexpr size_t kChunk = 256;
  float exponents[kChunk];
  for (size_t start = 0; start < count; start += kChunk) {
    const size_t length = Min(kChunk, count - start);
    for (size_t i = 0; i < length; ++i) exponents[i] = TailExponent(x[start + i]);
    for (size_t i = 0; i < length; ++i) {
      const float tail = PowerOfTwo(exponents[i]);
      y[start + i] = x[start + i] * (x[start + i] < 0 ? tail : 1 - tail);
    }
  }
}

// Near 0 the series keeps the digits that the tail would cancel.
inline float Erf(float x) {
  const float s = x * x;
  const float far = 1.0f / 42 - s * (1.0f / 216 - s * (1.0f / 1320 - s * (1.0f / 9360)));
  const float series = 1.12837917f * x * (1 - s * (1.0f / 3 - s * (0.1f - s * far)));
  const float tail = PowerOfTwo(TailExponent(1.41421356f * x));
  return s > 0.5f ? __builtin_copysignf(1 - 2 * tail, x) : series;
}

// (1 + tanh(u)) / 2 is the logistic function of 2u.
inline float GeluTanh(float x) { return x * Logistic(1.59576912f * x * (1 + 0.044715f * x * x)); }

template <float (&kFormula)(float)>
[[gnu::flatten]] void MapFloats(const float* x, float* y, size_t count) {
  for (size_t i = 0; i < count; ++i) y[i] = kFormula(x[i]);
}

void Clip(const float* x, float* y, size_t count, float low, float high) {
  for (size_t i = 0; i < count; ++i) y[i] = Clamp(x[i], low, high);
}

void LeakyRelu(const float* x, float* y, size_t count, float slope) {
  for (size_t i = 0; i < count; ++i) y[i] = x[i] < 0 ? x[i] * slope : x[i];
}

[[gnu::flatten]] void Elu(const float* x, float* y, size_t count, float alpha, float scale) {
  for (size_t i = 0; i < count; ++i) y[i] = scale * (x[i] < 0 ? alpha * ExpMinusOne(x[i]) : x[i]);
}

constexpr Activations kActivations{MapFloats<Erf>,
                                   Gelu,
                                   MapFloats<GeluTanh>,
                                   MapFloats<HardSwish>,
                                   MapFloats<Logistic>,
                                   MapFloats<Silu>,
                                   MapFloats<Tanh>,
                                   Clip,
                                   Elu,
                                   LeakyRelu};

}  // namespace
}  // namespace epforge::xnnpack
