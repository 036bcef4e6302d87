// Compiled for SSE2, AVX, AVX2 and AVX-512. A panel is 16 biases, then 16 weights for each step of
// the depth.

#include "x86/rows.h"
#include "xnnpack/microparams.h"

namespace epforge::xnnpack::x86 {
namespace {

// Ending a part costs about as much as ten steps of the depth.
constexpr size_t kTermsPerPart = 512;

struct Product {
  size_t columns;
  size_t taps;
  size_t depth;
  const float* weights;
  char* output;
  size_t row_stride;
  float low;
  float high;
  bool clamps;
};

// The next `kWidth` vectors of columns: panels with AVX-512, and otherwise parts of one.
// `locate` takes a tap and a row. With `kDeep`, the sums are made in parts.
template <size_t kCount, size_t kWidth, bool kDeep, class Locate>
[[gnu::always_inline]] inline void MultiplyTile(const Product& p, const Locate& locate,
                                                const float*& w, char* output, size_t columns,
                                                Prefetcher& prefetcher) {
  const size_t panel_floats = (1 + p.taps * p.depth) * kPanel;
  const size_t spacing = kLanes < kPanel ? kLanes : panel_floats;
  // Eight sums hide the latency of an FMA, so where there are fewer, each is split.
  constexpr size_t kSums = kCount * kWidth;
  constexpr size_t kWays = kSums <= 2 ? 4 : kSums < 8 ? 2 : 1;
  Vector sums[kWays][kSums];
#pragma GCC unroll 24
  for (size_t i = 0; i < kWays * kSums; ++i) {
    sums[i / kSums][i % kSums] = i < kSums ? Load(w + i % kWidth * spacing) : Vector{};
  }
  w += kPanel;
  Vector* const result = sums[0];
  const auto join_ways = [&]() __attribute__((always_inline)) {
#pragma GCC unroll 24
    for (size_t i = kSums; i < kWays * kSums; ++i) result[i % kSums] += sums[i / kSums][i % kSums];
  };
  [[maybe_unused]] LongSum<Vector> totals[kDeep ? kSums : 1];
  [[maybe_unused]] size_t terms_in_part = 0;
  size_t tap = 0;
  do {
    const float* a[kCount];
#pragma GCC unroll 6
    for (size_t row = 0; row < kCount; ++row)
      a[row] = reinterpret_cast<const float*>(locate(tap, row));
    const auto step = [&](size_t k, Vector* way) __attribute__((always_inline)) {
      prefetcher.Step();
      Vector weights[kWidth];
#pragma GCC unroll 4
      for (size_t i = 0; i < kWidth; ++i) weights[i] = Load(w + i * spacing);
      w += kPanel;
#pragma GCC unroll 24
      for (size_t i = 0; i < kSums; ++i) way[i] += a[i / kWidth][k] * weights[i % kWidth];
    };
    size_t k = 0;
    do {
      const size_t end = kDeep ? Min(p.depth, k + kTermsPerPart - terms_in_part) : p.depth;
      terms_in_part += end - k;
      for (; kWays > 1 && k + kWays < end; k += kWays) {
#pragma GCC unroll 4
        for (size_t way = 0; way < kWays; ++way) step(k + way, sums[way]);
      }
      do step(k, sums[0]);
      while (++k < end);
      if constexpr (kDeep) {
        if (terms_in_part < kTermsPerPart && tap + 1 < p.taps) continue;
        join_ways();
#pragma GCC unroll 24
        for (size_t i = 0; i < kSums; ++i) totals[i].Add(result[i]);
#pragma GCC unroll 24
        for (size_t i = 0; i < kWays * kSums; ++i) sums[i / kSums][i % kSums] = Vector{};
        terms_in_part = 0;
      }
    } while (kDeep && k < p.depth);
  } while (Locate::kHasTaps && ++tap < p.taps);
  if (kLanes == kPanel) w += (kWidth - 1) * spacing;
  // With SSE2 a tile is half a panel, and the second half starts beside the first.
  if constexpr (kTileColumns < kPanel) {
    w -= (p.columns - columns) % kPanel == 0 ? panel_floats - kTileColumns : kTileColumns;
  }

  if constexpr (kDeep) {
#pragma GCC unroll 24
    for (size_t i = 0; i < kSums; ++i) result[i] = totals[i].Rounded();
  } else {
    join_ways();
  }
  if (p.clamps) {
#pragma GCC unroll 24
    for (size_t i = 0; i < kSums; ++i) result[i] = Clamp(result[i], &p.low, &p.high);
  }
#pragma GCC unroll 24
  for (size_t i = 0; i < kSums; ++i) {
    const size_t column = i % kWidth * kLanes;
    StoreFloats(reinterpret_cast<float*>(output + i / kWidth * p.row_stride) + column, result[i],
                i % kWidth + 1 < kWidth ? kLanes : columns - column);
  }
}

template <size_t kCount, bool kDeep, class Locate>
[[gnu::noinline]] void MultiplyTiles(size_t tiles, const Product p, Locate locate) {
  // A shallow product waits for its stores, unless the next tile's rows are in the cache.
  const size_t tile_bytes = p.row_stride == p.columns * sizeof(float) ? kCount * p.row_stride : 0;
  Prefetcher prefetcher(p.columns, tiles * p.taps * p.depth,
                        {reinterpret_cast<uintptr_t>(p.output) + tile_bytes, tiles * tile_bytes});
  for (size_t tile = 0; tile < tiles; ++tile, locate.Skip(1)) {
    const float* w = p.weights;
    char* output = p.output + tile * kCount * p.row_stride;
    size_t done = 0;
    for (; done + kTileColumns - kLanes < p.columns; done += kTileColumns) {
      MultiplyTile<kCount, kVectors, kDeep>(p, locate, w, output + done * sizeof(float),
                                            p.columns - done, prefetcher);
    }
    if (done >= p.columns) continue;
    WithCount<kVectors - 1>(
        (p.columns - done + kLanes - 1) / kLanes, [&](auto width) __attribute__((always_inline)) {
          MultiplyTile<kCount, width.value, kDeep>(p, locate, w, output + done * sizeof(float),
                                                   p.columns - done, prefetcher);
        });
  }
}

template <bool kDeep, class Locate>
void MultiplyRows(size_t rows, Product p, Locate locate) {
  const size_t tiles = rows / kFloatRows;
  if (tiles > 0) MultiplyTiles<kFloatRows, kDeep>(tiles, p, locate);
  if (rows % kFloatRows == 0) return;
  locate.Skip(tiles);
  p.output += tiles * kFloatRows * p.row_stride;
  WithCount<kFloatRows - 1>(rows % kFloatRows,
                            [&](auto count) { MultiplyTiles<count.value, kDeep>(1, p, locate); });
}

template <class Locate>
void Multiply(size_t rows, const Product& p, Locate locate) {
  if (p.taps * p.depth > 2 * kTermsPerPart) return MultiplyRows<true>(rows, p, locate);
  MultiplyRows<false>(rows, p, locate);
}

struct Matrix {
  static constexpr bool kHasTaps = false;
  const char* data;
  size_t stride;

  const char* operator()(size_t, size_t row) const { return data + row * stride; }
  void Skip(size_t tiles) { data += tiles * kFloatRows * stride; }
};

struct Windows {
  static constexpr bool kHasTaps = true;
  const void** pointers;
  size_t taps;
  size_t offset;
  const void* zero;

  const char* operator()(size_t tap, size_t row) const {
    return RowOf(pointers[tap * kFloatRows + row], offset, zero);
  }
  void Skip(size_t tiles) { pointers += tiles * kFloatRows * taps; }
};

Product ProductOf(size_t columns, size_t taps, size_t depth_bytes, const void* weights, void* c,
                  size_t c_stride, const void* params) {
  const auto [low, high] = static_cast<const xnn_f32_minmax_params*>(params)->scalar;
  return {columns,
          taps,
          depth_bytes / sizeof(float),
          static_cast<const float*>(weights),
          static_cast<char*>(c),
          c_stride,
          low,
          high,
          low > -__builtin_inff() || high < __builtin_inff()};
}

void FloatGemm(size_t rows, size_t columns, size_t depth, const void* a, size_t a_stride,
               const void* weights, void* c, size_t c_stride, size_t, const void* params) {
  Multiply(rows, ProductOf(columns, 1, depth, weights, c, c_stride, params),
           Matrix{static_cast<const char*>(a), a_stride});
}

void FloatIndirectGemm(size_t rows, size_t columns, size_t depth, size_t pointer_bytes,
                       const void** pointers, const void* weights, void* c, size_t c_stride,
                       size_t panel_stride, size_t offset, const void* zero, const void* params) {
  const size_t taps = pointer_bytes / (kFloatRows * sizeof(void*));
  Windows windows{pointers, taps, offset, zero};
  // An image's three channels make too short a loop, so its taps are put side by side.
  constexpr size_t kCopyBytes = 16;
  constexpr size_t kMaxTaps = 128;
  if (depth > kCopyBytes || taps > kMaxTaps || columns <= 2 * kPanel) {
    return Multiply(rows, ProductOf(columns, taps, depth, weights, c, c_stride, params), windows);
  }
  alignas(kCopyBytes) char joined[kFloatRows][(kMaxTaps + 1) * kCopyBytes];
  for (size_t first = 0; first < rows; first += kFloatRows, windows.Skip(1)) {
    const size_t count = rows - first < kFloatRows ? rows - first : kFloatRows;
    for (size_t tap = 0; tap < taps; ++tap) {
      for (size_t row = 0; row < count; ++row)
        std::memcpy(joined[row] + tap * depth, windows(tap, row), kCopyBytes);
    }
    FloatGemm(count, columns, taps * depth, joined, sizeof joined[0], weights,
              static_cast<char*>(c) + first * c_stride, c_stride, panel_stride, params);
  }
}

}  // namespace

const FloatMicrokernels EPFORGE_FLOAT_MICROKERNELS{FloatGemm, FloatIndirectGemm,
                                                   (kTileColumns + kPanel - 1) / kPanel};

}  // namespace epforge::xnnpack::x86
