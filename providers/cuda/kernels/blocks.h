// Weights that are quantised in blocks.
#pragma once

#include "thread.h"

namespace epforge::cuda {

using Unit = Vector<float, kWeightsPerUnit>;

// Exact for a small integer, and cheaper on a GPU than a conversion: 2^23 has ones in its last
// place.
EPFORGE_DEVICE float LevelAsFloat(uint32_t level) {
  const uint32_t bits = 0x4b000000 | level;
  float shifted;
  memcpy(&shifted, &bits, sizeof shifted);
  return shifted - 0x1p23f;
}

template <int kBits>
EPFORGE_DEVICE Unit LoadLevels(const void* levels, int64_t unit) {
  constexpr int kPerWord = 32 / kBits;
  using Words = Vector<uint32_t, kWeightsPerUnit / kPerWord>;
  const Words words = static_cast<const Words*>(levels)[unit];
  Unit result;
  EPFORGE_UNROLL
  for (int i = 0; i < kWeightsPerUnit; ++i) {
    const uint32_t word = words.at[i / kPerWord];
    result.at[i] = LevelAsFloat(word >> i % kPerWord * kBits & ((1u << kBits) - 1));
  }
  return result;
}

// The numbers that one unit of a row stands for.
template <class T>
EPFORGE_DEVICE Unit LoadWeights(const BlockWeights& w, int64_t row, int64_t unit) {
  const int64_t at = (row * w.blocks_per_row << w.unit_shift) + unit;
  const int64_t block = at >> w.unit_shift;
  const float scale = Load<T>(w.scales, block);
  const float zero_point = w.zero_points ? Load<T>(w.zero_points, block) : 1 << (w.bits - 1);
  Unit result = w.bits == 4 ? LoadLevels<4>(w.levels, at) : LoadLevels<8>(w.levels, at);
  EPFORGE_UNROLL
  for (int i = 0; i < kWeightsPerUnit; ++i) result.at[i] = (result.at[i] - zero_point) * scale;
  return result;
}

// A column's lanes read neighbouring units. A thread without a column still joins the shuffles.
template <class T>
EPFORGE_DEVICE void Run(const MultiplyBlocks& m) {
  int64_t pass = blockIdx.x;
  const int64_t block = Split(pass, m.blocks_per_pass);
  const int64_t column = block * (blockDim.x / m.lanes) + threadIdx.x / m.lanes;
  const uint32_t lane = threadIdx.x % m.lanes;
  const int64_t first_row = pass * kRowsPerPass;
  const int rows = Least(m.rows - first_row, kRowsPerPass);
  const int64_t depth = column < m.columns ? m.depth : 0;
  const bool is_aligned = m.depth % kWeightsPerUnit == 0;

  float sums[kRowsPerPass] = {};
  for (int64_t unit = lane; unit * kWeightsPerUnit < depth; unit += m.lanes) {
    const Unit weights = LoadWeights<T>(m.weights, column, unit);
    const int64_t k = unit * kWeightsPerUnit;
    EPFORGE_UNROLL
    for (int row = 0; row < kRowsPerPass; ++row) {
      if (row >= rows) continue;
      const int64_t at = (first_row + row) * depth + k;
      if (is_aligned) {
        sums[row] += Dot(weights, LoadVector<T, kWeightsPerUnit>(m.x, at));
        continue;
      }
      EPFORGE_UNROLL
      for (int i = 0; i < kWeightsPerUnit; ++i) {
        if (i < depth - k) sums[row] += weights.at[i] * Load<T>(m.x, at + i);
      }
    }
  }
  EPFORGE_UNROLL
  for (int row = 0; row < kRowsPerPass; ++row) {
    if (row >= rows) continue;
    for (uint32_t distance = m.lanes / 2; distance > 0; distance /= 2) {
      sums[row] += __shfl_xor_sync(0xffffffffu, sums[row], distance);
    }
    if (lane == 0 && column < m.columns) {
      Store<T>(m.y, (first_row + row) * m.columns + column, sums[row]);
    }
  }
}

template <class T>
EPFORGE_DEVICE void Run(const DequantizeBlocks& a) {
  const int64_t i = ThreadIndex();
  if (i >= a.count) return;
  int64_t row = i;
  const int64_t unit = Split(row, a.units);
  const Unit weights = LoadWeights<T>(a.weights, a.first + row, unit);
  Vector<T, kWeightsPerUnit> rounded;
  EPFORGE_UNROLL
  for (int k = 0; k < kWeightsPerUnit; ++k) rounded.at[k] = static_cast<T>(weights.at[k]);
  static_cast<Vector<T, kWeightsPerUnit>*>(a.y)[i] = rounded;
}

}  // namespace epforge::cuda
