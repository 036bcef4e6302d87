#include "simd/decoding.h"

#include "graph/half.h"
#include "simd/blocks.h"
#include "simd/statistics.h"

namespace epforge::xnnpack {
namespace {

template <size_t kPanel, size_t kCount>
void MultiplyRow(const float* row, size_t depth, const float* panels, float* y) {
  constexpr size_t kTermsPerPart = 256;
  constexpr size_t kWidth = kPanel / kLanes;
  const auto weights = [&](size_t i, size_t step) {
    return Load(panels + (i / kWidth * (depth + 1) + step) * kPanel + i % kWidth * kLanes);
  };
  LongSum<Vector> totals[kCount * kWidth];
  for (size_t i = 0; i < kCount * kWidth; ++i) totals[i].Add(weights(i, 0));
  for (size_t k = 0; k < depth;) {
    Vector sums[kCount * kWidth] = {};
    for (const size_t end = Min(depth, k + kTermsPerPart); k < end; ++k) {
#pragma GCC unroll 16
      for (size_t i = 0; i < kCount * kWidth; ++i) sums[i] += row[k] * weights(i, k + 1);
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < kCount * kWidth; ++i) totals[i].Add(sums[i]);
  }
  for (size_t i = 0; i < kCount * kWidth; ++i) Store(y + i * kLanes, totals[i].Rounded());
}

void RowProduct(const float* row, size_t depth, const float* panels, size_t panel, size_t count,
                float* y) {
  // Only the narrowest vectors come with panels of 8.
  constexpr size_t kNarrow = kLanes == 4 ? 8 : 16;
  static constexpr decltype(&MultiplyRow<16, 1>) kForms[2][kMaxStreams] = {
      {MultiplyRow<kNarrow, 1>, MultiplyRow<kNarrow, 2>, MultiplyRow<kNarrow, 3>,
       MultiplyRow<kNarrow, 4>},
      {MultiplyRow<16, 1>, MultiplyRow<16, 2>, MultiplyRow<16, 3>, MultiplyRow<16, 4>}};
  kForms[panel == 16][count - 1](row, depth, panels, y);
}

// Lane i of the result is the sum of `sums[i]`.
template <size_t kDistance = 1, size_t... kEach>
[[gnu::always_inline]] inline Vector SumEach(Vector* sums, std::index_sequence<kEach...> lanes) {
  if constexpr (kDistance == kLanes) {
    return sums[0];
  } else {
    constexpr Bits kIsUpper{((kEach & kDistance) ? -1 : 0)...};
#pragma GCC unroll 8
    for (size_t i = 0; i < kLanes; i += 2 * kDistance) {
      const Vector a = sums[i];
      const Vector b = sums[i + kDistance];
      sums[i] = (kIsUpper ? b : a) + SwapLanes<kDistance>(kIsUpper ? a : b, lanes);
    }
    return SumEach<2 * kDistance>(sums, lanes);
  }
}

void Score(const float* queries, size_t rows, const float* key_rows, size_t keys, size_t depth,
           float* scores) {
  const size_t whole = depth / kLanes * kLanes;
  size_t key = 0;
  for (; key + kLanes <= keys; key += kLanes) {
    const float* tile = key_rows + key * depth;
    for (size_t row = 0; row < rows; ++row) {
      const float* query = queries + row * depth;
      Vector sums[kLanes] = {};
      for (size_t k = 0; k < whole; k += kLanes) {
        // The next tile arrives while the rows pass over this one.
        for (size_t line = row * 16; line < kLanes * kLanes; line += rows * 16) {
          __builtin_prefetch(tile + (depth + k) * kLanes + line);
        }
        const Vector asked = Load(query + k);
#pragma GCC unroll 16
        for (size_t i = 0; i < kLanes; ++i) sums[i] += asked * Load(tile + i * depth + k);
      }
      float* line = scores + row * keys + key;
      Store(line, SumEach(sums, std::make_index_sequence<kLanes>{}));
      for (size_t k = whole; k < depth; ++k) {
        for (size_t i = 0; i < kLanes; ++i) line[i] += query[k] * tile[i * depth + k];
      }
    }
  }
  for (; key < keys; ++key) {
    for (size_t row = 0; row < rows; ++row) {
      const float* query = queries + row * depth;
      const float* other = key_rows + key * depth;
      Vector sums = {};
      for (size_t k = 0; k < whole; k += kLanes) sums += Load(query + k) * Load(other + k);
      float sum = SumOf(sums);
      for (size_t k = whole; k < depth; ++k) sum += query[k] * other[k];
      scores[row * keys + key] = sum;
    }
  }
}

[[gnu::flatten]] Weighed Weigh(float* scores, size_t count) {
  const float greatest = Extreme(scores, count, -__builtin_inff(), kGreater);
  const float origin = greatest == -__builtin_inff() ? 0 : greatest;
  for (size_t i = 0; i < count; ++i) scores[i] = Exp(scores[i] - origin);
  const float sum = Mean(scores, count, [](auto value) { return value; }) * count;
  const float factor = sum == 0 ? 0 : 1 / sum;
  for (size_t i = 0; i < count; ++i) scores[i] *= factor;
  return {greatest, sum};
}

// Adds the keys from `first` up to `last` to `kRows` rows of `kVectors`.
template <size_t kRows, size_t kVectors>
void MixTile(const float* weights, size_t keys, const float* values, size_t width, size_t first,
             size_t last, float* y) {
  Vector sums[kRows * kVectors] = {};
  for (size_t key = first; key < last; ++key) {
    const float* row = values + key * width;
#pragma GCC unroll 4
    for (size_t i = 0; i < kVectors; ++i) {
      if (i * kLanes % 16 == 0) __builtin_prefetch(row + (last - first) * width + i * kLanes);
      const Vector value = Load(row + i * kLanes);
#pragma GCC unroll 4
      for (size_t r = 0; r < kRows; ++r) sums[r * kVectors + i] += value * weights[r * keys + key];
    }
  }
#pragma GCC unroll 12
  for (size_t i = 0; i < kRows * kVectors; ++i) {
    float* to = y + i / kVectors * width + i % kVectors * kLanes;
    Store(to, Load(to) + sums[i]);
  }
}

template <size_t kRows>
void MixRows(const float* weights, size_t keys, const float* values, size_t width, size_t first,
             size_t last, float* y) {
  size_t column = 0;
  for (; column + 4 * kLanes <= width; column += 4 * kLanes) {
    MixTile<kRows, 4>(weights, keys, values + column, width, first, last, y + column);
  }
  for (; column + kLanes <= width; column += kLanes) {
    MixTile<kRows, 1>(weights, keys, values + column, width, first, last, y + column);
  }
  for (; column < width; ++column) {
    for (size_t row = 0; row < kRows; ++row) {
      for (size_t key = first; key < last; ++key) {
        y[row * width + column] += weights[row * keys + key] * values[key * width + column];
      }
    }
  }
}

void Mix(const float* weights, size_t rows, const float* values, size_t keys, size_t width,
         float* y) {
  // So many values stay in the first cache while all the rows and columns pass over them.
  constexpr size_t kKeysAtOnce = 16;
  std::memset(y, 0, rows * width * sizeof(float));
  for (size_t first = 0; first < keys; first += kKeysAtOnce) {
    for (size_t row = 0; row < rows; row += 3) {
      const auto mix = rows - row == 1 ? MixRows<1> : rows - row == 2 ? MixRows<2> : MixRows<3>;
      mix(weights + row * keys, keys, values, width, first, Min(first + kKeysAtOnce, keys),
          y + row * width);
    }
  }
}

[[gnu::flatten]] void Widen(const uint16_t* x, float* y, size_t count) {
  for (size_t i = 0; i < count; ++i) y[i] = FromFloat16(x[i]);
}

[[gnu::flatten]] void Narrow(const float* x, uint16_t* y, size_t count) {
  for (size_t i = 0; i < count; ++i) y[i] = ToFloat16(x[i]);
}

}  // namespace

const DecodingKernels EPFORGE_DECODING_KERNELS{
    RowProduct, RoundRow, RoundedProduct, FloatProduct, DequantizePanel, Score,
    Weigh,      Mix,      Widen,          Narrow};

}  // namespace epforge::xnnpack
