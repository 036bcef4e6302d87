// Only for decoding.cc: products with weights that are quantised in blocks.
#pragma once

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__ARM_FEATURE_DOTPROD)
#include <arm_neon.h>
#endif

#include "simd/decoding.h"
#include "simd/exponential.h"

namespace epforge::xnnpack {
namespace {

constexpr size_t kStepBytes = 4 * kBlockPanel;
// The vectors that span a panel.
constexpr size_t kAcross = kBlockPanel / kLanes;
// These loops are too long for the processor to look far ahead by itself.
constexpr size_t kPrefetchBytes = 2560;

using Shorts = int16_t __attribute__((vector_size(sizeof(Vector))));

inline Vector AsFloats(Bits integers) { return __builtin_convertvector(integers, Vector); }

inline Bits LoadBits(const void* from) { return BitsAs<Bits>(Load(from)); }

inline Bits FourBytes(const char* from) {
  int32_t word;
  std::memcpy(&word, from, sizeof word);
  return word - Bits{};
}

// Each lane of `levels[i]` has four numbers up to 15, for the four inputs from `4 * i` on. Sixteen
// such products fit an int16.
template <size_t kCount>
[[gnu::always_inline]] inline Bits Dot(const Bits* levels, const char* inputs) {
#if defined(__AVX512VNNI__) || defined(__ARM_FEATURE_DOTPROD)
  Bits sums[2] = {};
#pragma GCC unroll 8
  for (size_t i = 0; i < kCount; ++i) {
    Bits& sum = sums[i % 2];
    const Bits x = FourBytes(inputs + 4 * i);
#ifdef __AVX512VNNI__
    sum = (Bits)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)levels[i], (__m512i)x);
#else
    sum = (Bits)vdotq_s32((int32x4_t)sum, (int8x16_t)levels[i], (int8x16_t)x);
#endif
  }
  return sums[0] + sums[1];
#else
  Shorts sums = {};
#pragma GCC unroll 8
  for (size_t i = 0; i < kCount; ++i) {
    const Bits x = FourBytes(inputs + 4 * i);
#if defined(__AVX512BW__)
    sums += (Shorts)_mm512_maddubs_epi16((__m512i)levels[i], (__m512i)x);
#elif defined(__AVX2__)
    sums += (Shorts)_mm256_maddubs_epi16((__m256i)levels[i], (__m256i)x);
#else
    const Shorts even = (((Shorts)x & 255) ^ 128) - 128;
    sums += ((Shorts)levels[i] & 255) * even + ((Shorts)levels[i] >> 8) * ((Shorts)x >> 8);
#endif
  }
#if defined(__AVX512BW__)
  return (Bits)_mm512_madd_epi16((__m512i)sums, _mm512_set1_epi16(1));
#elif defined(__AVX2__)
  return (Bits)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1));
#else
  return ((Bits)sums >> 16) + ((((Bits)sums & 0xffff) ^ 0x8000) - 0x8000);
#endif
#endif
}

// The scales and the zero points of the columns that one vector has in a block.
struct Scaling {
  Vector scales;
  Vector zero_points;

  Scaling(const BlockLayout& layout, const char* block, size_t part)
      : scales(Load(block + part * sizeof(Vector))),
        zero_points(layout.has_zero_points ? Load(block + kStepBytes + part * sizeof(Vector))
                                           : Splat(layout.bits == 4 ? 8 : 128)) {}
};

// The weights that one vector's columns have for one group of inputs.
template <size_t kBits, size_t kGroup>
class Levels {
 public:
  static constexpr size_t kSteps = kGroup * kBits / 32;

  [[gnu::always_inline]] Levels(const BlockLayout& layout, const char* block, size_t offset,
                                size_t part)
      : scaling_(layout, block, part) {
#pragma GCC unroll 8
    for (size_t i = 0; i < kSteps; ++i) {
      const Bits both = LoadBits(block + offset + i * kStepBytes + part * sizeof(Vector));
      halves_[kBits == 4 ? 2 * i : i] = both & 0x0f0f0f0f;
      halves_[kBits == 4 ? 2 * i + 1 : kSteps + i] = both >> 4 & 0x0f0f0f0f;
    }
  }

  [[gnu::always_inline]] Vector Times(const char* group) const {
    const auto* header = reinterpret_cast<const GroupHeader*>(group);
    Bits dot = Dot<kGroup / 4>(halves_, group + sizeof *header);
    if constexpr (kBits == 8) dot += Dot<kGroup / 4>(halves_ + kSteps, group + sizeof *header) * 16;
    return (AsFloats(dot) - scaling_.zero_points * header->sum) * (scaling_.scales * header->scale);
  }

 private:
  const Scaling scaling_;
  // With 8 bits, all the low halves come first.
  Bits halves_[2 * kSteps];
};

template <size_t kBits, size_t kGroup, bool kIsOneRow>
void MultiplyRounded(const BlockLayout layout, const char* block, const char* inputs,
                     size_t row_bytes, size_t rows, float* y) {
  using Weights = Levels<kBits, kGroup>;
  if (kIsOneRow) rows = 1;
  Vector sums[kIsOneRow ? 1 : kMaxRoundedRows][kAcross];
  std::memset(sums, 0, rows * sizeof sums[0]);
  for (size_t left = layout.blocks; left > 0; --left, block += layout.block_bytes) {
    __builtin_prefetch(block + kPrefetchBytes);
    for (size_t offset = layout.header_bytes; offset < layout.block_bytes;
         offset += Weights::kSteps * kStepBytes, inputs += sizeof(GroupHeader) + kGroup) {
#pragma GCC unroll 8
      for (size_t i = 0; i < Weights::kSteps; ++i) {
        __builtin_prefetch(block + offset + i * kStepBytes + kPrefetchBytes);
      }
#pragma GCC unroll 4
      for (size_t part = 0; part < kAcross; ++part) {
        const Weights weights(layout, block, offset, part);
        for (size_t row = 0; row < rows; ++row)
          sums[row][part] += weights.Times(inputs + row * row_bytes);
      }
    }
  }
  std::memcpy(y, sums, rows * sizeof sums[0]);
}

void RoundedProduct(const BlockLayout& layout, const char* panel, const char* rows,
                    size_t row_bytes, size_t count, float* y) {
  static constexpr decltype(&MultiplyRounded<4, 16, false>) kForms[2][2][2] = {
      {{MultiplyRounded<4, 16, false>, MultiplyRounded<4, 16, true>},
       {MultiplyRounded<4, 32, false>, MultiplyRounded<4, 32, true>}},
      {{MultiplyRounded<8, 16, false>, MultiplyRounded<8, 16, true>},
       {MultiplyRounded<8, 32, false>, MultiplyRounded<8, 32, true>}}};
  kForms[layout.bits == 8][layout.group == 32][count == 1](layout, panel, rows, row_bytes, count,
                                                           y);
}

template <size_t kGroup>
void RoundGroups(const float* x, size_t count, char* rounded) {
  for (const float* end = x + count; x < end; x += kGroup) {
    // As integers, a NaN is greater than infinity.
    int32_t greatest = 0;
    for (size_t i = 0; i < kGroup; ++i) greatest = Max(greatest, BitsAs<int32_t>(x[i]) & INT32_MAX);
    const float size = Max(BitsAs<float>(greatest), 0x1p-119f);
    const float factor = 127 / size;
    auto* bytes = reinterpret_cast<uint8_t*>(rounded + sizeof(GroupHeader));
    uint32_t steps[kGroup];
    uint32_t sum = 0;
    for (size_t i = 0; i < kGroup; ++i) {
      sum += steps[i] = BitsAs<uint32_t>(x[i] * factor + kRounder) - BitsAs<uint32_t>(kRounder);
    }
    for (size_t i = 0; i < kGroup; ++i) bytes[i] = steps[i];
    const GroupHeader header{size / 127 + size * 0, static_cast<float>(static_cast<int32_t>(sum))};
    std::memcpy(rounded, &header, sizeof header);
    rounded += sizeof header + kGroup;
  }
}

void RoundRow(const float* x, size_t count, size_t group, char* rounded) {
  (group == 32 ? RoundGroups<32> : RoundGroups<16>)(x, count, rounded);
}

// Calls `body(first, i, levels)` for each place `first + i` in a block's depth. The zero points are
// taken off.
template <size_t kBits, class Body>
[[gnu::always_inline]] inline void ForLevels(const BlockLayout& layout, const char* block,
                                             size_t part, Vector zero_points, const Body& body) {
  const char* step = block + layout.header_bytes + part * sizeof(Vector);
  for (size_t first = 0; first < layout.size; first += 32 / kBits, step += kStepBytes) {
    __builtin_prefetch(step + kPrefetchBytes);
    const Bits word = LoadBits(step);
#pragma GCC unroll 8
    for (size_t i = 0; i < 32 / kBits; ++i) {
      body(first, i, AsFloats(word >> (i % 4 * 8 + i / 4 * 4) & ((1 << kBits) - 1)) - zero_points);
    }
  }
}

template <size_t kBits>
void MultiplyFloats(const BlockLayout layout, const char* block, const float* x, float* y) {
  Vector totals[kAcross] = {};
  for (size_t left = layout.blocks; left > 0;
       --left, block += layout.block_bytes, x += layout.size) {
    for (size_t part = 0; part < kAcross; ++part) {
      const Scaling scaling(layout, block, part);
      Vector sums[4] = {};
      ForLevels<kBits>(
          layout, block, part, scaling.zero_points,
          [&](size_t first, size_t i, Vector levels) { sums[i % 4] += levels * x[first + i]; });
      totals[part] += (sums[0] + sums[1] + (sums[2] + sums[3])) * scaling.scales;
    }
  }
  std::memcpy(y, totals, sizeof totals);
}

void FloatProduct(const BlockLayout& layout, const char* panel, const float* row, float* y) {
  (layout.bits == 4 ? MultiplyFloats<4> : MultiplyFloats<8>)(layout, panel, row, y);
}

template <size_t kBits>
void DequantizeAs(const BlockLayout layout, const char* block, float* weights) {
  for (size_t left = layout.blocks; left > 0; --left, block += layout.block_bytes) {
    for (size_t part = 0; part < kAcross; ++part) {
      const Scaling scaling(layout, block, part);
      ForLevels<kBits>(
          layout, block, part, scaling.zero_points, [&](size_t first, size_t i, Vector levels) {
            Store(weights + (first + i) * kBlockPanel + part * kLanes, levels * scaling.scales);
          });
    }
    weights += layout.size * kBlockPanel;
  }
}

void DequantizePanel(const BlockLayout& layout, const char* panel, float* weights) {
  (layout.bits == 4 ? DequantizeAs<4> : DequantizeAs<8>)(layout, panel, weights);
}

}  // namespace
}  // namespace epforge::xnnpack
