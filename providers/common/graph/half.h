// Conversions of float16 that are quick enough for whole weights, and that a compiler vectorises.
#pragma once

#include <cstdint>
#include <cstring>

namespace epforge {

// These are static, as files for different instruction sets must not share a copy.
[[maybe_unused]] static uint16_t ToFloat16(float value) {
  uint32_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  const uint32_t size = bits & INT32_MAX;
  // Adding one half leaves a subnormal result, rounded, in the low bits.
  const float shifted = __builtin_fabsf(value) + 0.5f;
  uint32_t tiny;
  std::memcpy(&tiny, &shifted, sizeof tiny);
  const uint32_t normal = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  const uint32_t finite = size < 113 << 23 ? tiny & 0x7ff : normal;
  return (bits >> 16 & 0x8000) | (size > 255 << 23 ? 0x7e00 : size >= 143 << 23 ? 0x7c00 : finite);
}

[[maybe_unused]] static float FromFloat16(uint16_t half) {
  const uint32_t size = half & 0x7fff;
  const uint32_t bits = (size << 13) + (size >= 0x7c00 ? 224 << 23 : 112 << 23);
  float normal;
  std::memcpy(&normal, &bits, sizeof normal);
  const float magnitude = size < 0x400 ? static_cast<int32_t>(size) * 0x1p-24f : normal;
  return half & 0x8000 ? -magnitude : magnitude;
}

}  // namespace epforge
