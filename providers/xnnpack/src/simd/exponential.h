// Only for files that are compiled for one instruction set.
#pragma once

#include "simd/vector.h"

namespace epforge::xnnpack {
namespace {

// Adding this leaves a small number, rounded to even, in the low bits.
constexpr float kRounder = 0x1.8p23f;

// e^x as `power * (1 + rest)`, where `power` is one of 2. Both stay finite.
struct Exponential {
  float power;
  float rest;

  explicit Exponential(float x) {
    const float t = Clamp(x, -87.0f, 88.0f);
    const float shifted = t * 1.44269504f + kRounder;
    const float n = shifted - kRounder;
    const float r = t - n * 0.693145752f - n * 1.42860677e-6f;
    const float tail = 1.0f / 6 + r * (1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720)));
    power = BitsAs<float>((BitsAs<uint32_t>(shifted) + 127) << 23);
    rest = r + r * r * (0.5f + r * tail);
  }
};

inline float Exp(float x) {
  const Exponential e(x);
  return x < -87 ? 0 : e.power + e.power * e.rest;
}

}  // namespace
}  // namespace epforge::xnnpack
