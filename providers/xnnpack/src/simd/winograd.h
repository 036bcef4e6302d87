// Only for kernels.cc. Each transform is written for one axis, and applied along both.
//
// The transforms mix all the pixels of a tile, so each output gets rounding errors in proportion to
// the tile's largest value. That is harmless only if the terms of the output's own sum are not much
// smaller. The last plane estimates those terms, from each channel's smallest tap and its faintest
// window. An output that falls short is summed directly. So are all the outputs of a tile with an
// infinity, a NaN or an overflow.
#pragma once

#include "simd/kernels.h"
#include "simd/vector.h"

namespace epforge::xnnpack {
namespace {

// Without a fused multiply-add, each step of a sum rounds twice.
#if defined(__FP_FAST_FMAF) && EPFORGE_FULLY_OPTIMIZED
constexpr float kRounding = 1;
#else
constexpr float kRounding = 2;
#endif

// Interpolates at 0, 1, -1 and infinity.
struct F2 {
  static constexpr size_t kTile = 2;
  static constexpr size_t kSpan = 4;
  // One pixel can be in all four windows, and in one of them under the smallest tap.
  static constexpr float kTapSpread = 1;
  static constexpr float kGain = 1;
  static constexpr float kErrors[kTile] = {1, 1};

  static void Weights(const Vector (&g)[3], Vector (&u)[kSpan]) {
    u[0] = g[0];
    u[1] = (g[0] + g[2] + g[1]) * 0.5f;
    u[2] = (g[0] + g[2] - g[1]) * 0.5f;
    u[3] = g[2];
  }

  static void Input(const Vector (&d)[kSpan], Vector (&v)[kSpan]) {
    v[0] = d[0] - d[2];
    v[1] = d[2] + d[1];
    v[2] = d[2] - d[1];
    v[3] = d[3] - d[1];
  }

  static void Output(const Vector (&m)[kSpan], Vector (&y)[kTile]) {
    y[0] = m[0] + m[1] + m[2];
    y[1] = m[1] - m[2] + m[3];
  }
};

// Interpolates at 0, +-a, +-b and infinity. Points that lie closer around 1 than the usual 1 and 2
// keep the coefficients, and so the rounding errors, small.
struct F4 {
  static constexpr size_t kTile = 4;
  static constexpr size_t kSpan = 6;
  static constexpr float kA = 0.70710678118f;
  static constexpr float kB = 1.41421356237f;
  // A channel's taps count as their mean magnitude, but as no more than this times the smallest.
  // The terms can be overstated as much. With 1, trained networks would be a few percent slower.
  static constexpr float kTapSpread = 2;
  // How much `Output` magnifies planes 3 and 4.
  static constexpr float kGain = 2 * kB;
  // How much of the planes' rounding reaches each output: the lengths of the rows of `Output`, with
  // that gain taken out.
  static constexpr float kErrors[kTile] = {1, 0.68f, 0.68f, 1};

  static void Weights(const Vector (&g)[3], Vector (&u)[kSpan]) {
    const Vector even_a = g[0] + 0.5f * g[2];
    const Vector even_b = g[0] + 2 * g[2];
    u[0] = g[0];
    u[1] = (even_a + kA * g[1]) * (-2.0f / 3);
    u[2] = (even_a - kA * g[1]) * (-2.0f / 3);
    u[3] = (even_b + kB * g[1]) * (1.0f / 6);
    u[4] = (even_b - kB * g[1]) * (1.0f / 6);
    u[5] = g[2];
  }

  static void Input(const Vector (&d)[kSpan], Vector (&v)[kSpan]) {
    const Vector even_a = d[4] - 2 * d[2];
    const Vector odd_a = d[3] - 2 * d[1];
    const Vector even_b = d[4] - 0.5f * d[2];
    const Vector odd_b = d[3] - 0.5f * d[1];
    v[0] = d[0] + d[4] - 2.5f * d[2];
    v[1] = even_a + kA * odd_a;
    v[2] = even_a - kA * odd_a;
    v[3] = even_b + kB * odd_b;
    v[4] = even_b - kB * odd_b;
    v[5] = d[1] + d[5] - 2.5f * d[3];
  }

  static void Output(const Vector (&m)[kSpan], Vector (&y)[kTile]) {
    const Vector even_a = m[1] + m[2];
    const Vector odd_a = (m[1] - m[2]) * kA;
    const Vector even_b = m[3] + m[4];
    const Vector odd_b = (m[3] - m[4]) * kB;
    y[0] = m[0] + even_a + even_b;
    y[1] = odd_a + odd_b;
    y[2] = 0.5f * even_a + 2 * even_b;
    y[3] = m[5] + 0.5f * odd_a + 2 * odd_b;
  }
};

// `read` and `write` take a row and a column.
template <size_t kFrom, size_t kTo, void (&kLine)(const Vector (&)[kFrom], Vector (&)[kTo]),
          class Read, class Write>
void AlongBothAxes(const Read& read, const Write& write) {
  Vector rows[kFrom][kTo];
  Vector line[kFrom];
#pragma GCC unroll 6
  for (size_t row = 0; row < kFrom; ++row) {
#pragma GCC unroll 6
    for (size_t column = 0; column < kFrom; ++column) line[column] = read(row, column);
    kLine(line, rows[row]);
  }
#pragma GCC unroll 6
  for (size_t column = 0; column < kTo; ++column) {
    Vector result[kTo];
#pragma GCC unroll 6
    for (size_t row = 0; row < kFrom; ++row) line[row] = rows[row][column];
    kLine(line, result);
#pragma GCC unroll 6
    for (size_t row = 0; row < kTo; ++row) write(row, column, result[row]);
  }
}

template <class F>
auto PlaneWriter(float* planes, size_t plane_stride) {
  return [=](size_t row, size_t column, Vector value) {
    Store(planes + (row * F::kSpan + column) * plane_stride, value);
  };
}

template <class F>
constexpr size_t kLastPlane = F::kSpan * F::kSpan;

template <class F>
[[gnu::flatten]] void TransformWeights(const float* taps, size_t channels, float* planes,
                                       size_t plane_stride) {
  ForVectors(channels, [&](size_t c) {
    Vector least = Splat(__builtin_inff());
    Vector most{};
    Vector sum{};
    const auto read = [&](size_t row, size_t column) {
      const Vector tap = Load(taps + (row * 3 + column) * channels + c);
      least = Min(least, Abs(tap));
      most = Max(most, Abs(tap));
      sum += Abs(tap);
      return tap;
    };
    AlongBothAxes<3, F::kSpan, F::Weights>(read, PlaneWriter<F>(planes + c, plane_stride));
    float* last = planes + kLastPlane<F> * plane_stride + c;
    Store(last, Min(least * F::kTapSpread, sum * (1.0f / 9)));
    Store(last + plane_stride, most);
  });
}

template <class F>
void SumWindows(const Vector (&d)[F::kSpan], Vector (&sums)[F::kTile]) {
#pragma GCC unroll 2
  for (size_t i = 0; i < F::kTile; i += 2) {
    const Vector shared = d[i + 1] + d[i + 2];
    sums[i] = d[i] + shared;
    sums[i + 1] = shared + d[i + 3];
  }
}

// The last plane gets the magnitude of each channel's faintest window.
template <class F>
[[gnu::flatten]] void TransformInput(const WinogradFilters& filters, WinogradTile& tile,
                                     float* planes, size_t plane_stride) {
  const size_t rows = tile.rows;
  const size_t columns = tile.columns;
  Vector peak{};
  Vector loudest{};
  Vector faintest{};
  ForVectors(filters.inputs, [&](size_t c) {
    const auto read = [&](size_t row, size_t column) {
      return Load(tile.pixels[row * F::kSpan + column] + c);
    };
    AlongBothAxes<F::kSpan, F::kSpan, F::Input>(read, PlaneWriter<F>(planes + c, plane_stride));
    Vector least = Splat(__builtin_inff());
    Vector most{};
    AlongBothAxes<F::kSpan, F::kTile, SumWindows<F>>(
        [&](size_t row, size_t column) { return Abs(read(row, column)); },
        [&](size_t row, size_t column, Vector window) {
          if (row < rows && column < columns) least = Min(least, window);
          // The windows in the corners cover the tile.
          if (row % (F::kTile - 1) == 0 && column % (F::kTile - 1) == 0) most = Max(most, window);
        });
    Store(planes + kLastPlane<F> * plane_stride + c, least);
    const Vector scales = Load(filters.input_scales + c);
    peak = Max(peak, most * scales);
    loudest += most * scales;
    faintest += least * scales;
  });
  tile.loudness = SumOf(loudest) * 0.4f;
  // With unrelated signs, a partial sum stays near its largest term.
  const float largest = GreatestOf(peak);
  tile.hidden = largest > 0 ? Max(largest, kLeastWinogradScale) / 4 : 0;
  // Inputs that follow their weights' signs make it grow with every term. Assuming that of every
  // tile would be slow, and it only matters where some windows are far louder than others.
  const float all = tile.loudness / 2;
  if (all * kRounding * filters.least_share > SumOf(faintest)) tile.hidden = Max(tile.hidden, all);
}

// Judges the sums of one tile, for a vector of output channels.
struct Verdict {
  // What the magnitudes of a sum's terms must add up to. It may be infinite or NaN.
  Vector needed;
  Vector bias;

  // `share` is of the rounding that the tile's corners get.
  Bits Accepts(Vector terms, float share = 1) const { return needed * share - terms - bias <= 0; }
};

// Sums `kCount` neighbouring windows directly, for one output channel.
template <class F, size_t kCount>
[[gnu::always_inline]] inline void SumDirectly(const float* const* pixels, const float* taps,
                                               size_t channels, float* result) {
  Vector totals[kCount] = {};
  const size_t whole = channels / kLanes * kLanes;
#pragma GCC unroll 3
  for (size_t row = 0; row < 3; ++row) {
    const float* const* x = pixels + row * F::kSpan;
    const float* w = taps + row * 3 * channels;
    // A sum for each tap hides the latency of an FMA, and each pixel is loaded only once.
    Vector sums[kCount][3] = {};
    for (size_t c = 0; c < whole; c += kLanes) {
#pragma GCC unroll 12
      for (size_t i = 0; i < 3 * kCount; ++i) {
        sums[i / 3][i % 3] += Load(x[i / 3 + i % 3] + c) * Load(w + i % 3 * channels + c);
      }
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < kCount; ++i) totals[i] += sums[i][0] + sums[i][1] + sums[i][2];
  }
#pragma GCC unroll 4
  for (size_t i = 0; i < kCount; ++i) result[i] = SumOf(totals[i]);
  for (size_t tap = 0; whole < channels && tap < 9; ++tap) {
    const float* const* x = pixels + tap / 3 * F::kSpan + tap % 3;
    for (size_t c = whole; c < channels; ++c) {
#pragma GCC unroll 4
      for (size_t i = 0; i < kCount; ++i) result[i] += x[i][c] * taps[tap * channels + c];
    }
  }
}

// A bit for each output of the tile whose window has only zeros.
template <class F>
uint32_t BlankWindows(const WinogradTile& tile, size_t channels) {
  uint64_t blank_pixels = 0;
  for (size_t i = 0; i < F::kSpan * F::kSpan; ++i) {
    Bits any{};
    ForVectors(channels, [&](size_t c) { any |= BitsAs<Bits>(Load(tile.pixels[i] + c)); });
    blank_pixels |= uint64_t{AllOf((any & INT32_MAX) == 0)} << i;
  }
  constexpr uint64_t kWindow = 7 | 7 << F::kSpan | 7 << 2 * F::kSpan;
  uint32_t blank = 0;
  for (size_t i = 0; i < F::kTile * F::kTile; ++i) {
    const uint64_t window = kWindow << (i / F::kTile * F::kSpan + i % F::kTile);
    blank |= uint32_t{(blank_pixels & window) == window} << i;
  }
  return blank;
}

// For the channels from `first` on. A sum's own magnitude may yet show that its terms are large.
template <class F>
[[gnu::noinline, gnu::flatten]] void MendOutputs(const WinogradFilters& filters,
                                                 const WinogradTile& tile, const float* planes,
                                                 size_t plane_stride, const WinogradOutput& output,
                                                 size_t first, Verdict verdict) {
  const auto read = [&](size_t row, size_t column) {
    return Load(planes + (row * F::kSpan + column) * plane_stride + first);
  };
  const Vector terms = Load(planes + kLastPlane<F> * plane_stride + first);
  // For each channel, a bit for each output of the tile.
  Bits doubts{};
  AlongBothAxes<F::kSpan, F::kTile, F::Output>(read, [&](size_t row, size_t column, Vector sum) {
    if (row >= tile.rows || column >= tile.columns) return;
    const Bits sound = verdict.Accepts(Max(terms, Abs(sum)), F::kErrors[row] * F::kErrors[column]);
    doubts |= ~sound & (1 << (row * F::kTile + column));
  });
  // A window of zeros is the faintest in every channel, so it leaves no terms at all.
  const uint32_t blank = AllOf(terms == 0) ? BlankWindows<F>(tile, filters.inputs) : 0;
  for (size_t lane = 0; lane < kLanes; ++lane) {
    const size_t channel = first + lane;
    const float* taps = filters.taps + channel * 9 * filters.inputs;
    const auto store = [&](size_t row, size_t column, float sum) {
      const size_t place = row * output.row_stride + column * filters.outputs + channel;
      float value = sum + filters.bias[channel];
      if (output.residual) value += output.residual[place];
      output.data[place] = Clamp(value, output.low, output.high);
    };
    constexpr uint32_t kWholeRow = (1 << F::kTile) - 1;
    // Zeros give a NaN under a weight that is not finite, and that shows in the verdict.
    const uint32_t zeros = __builtin_isfinite(verdict.needed[lane]) ? doubts[lane] & blank : 0;
    for (uint32_t rest = zeros; rest != 0; rest &= rest - 1) {
      store(__builtin_ctz(rest) / F::kTile, __builtin_ctz(rest) % F::kTile, 0);
    }
    for (uint32_t rest = doubts[lane] & ~zeros; rest != 0;) {
      const size_t row = __builtin_ctz(rest) / F::kTile;
      const size_t column = __builtin_ctz(rest) % F::kTile;
      const float* const* pixels = tile.pixels + row * F::kSpan + column;
      float sums[F::kTile];
      if ((rest >> (row * F::kTile) & kWholeRow) == kWholeRow) {
        SumDirectly<F, F::kTile>(pixels, taps, filters.inputs, sums);
        for (size_t i = 0; i < F::kTile; ++i) store(row, i, sums[i]);
        rest &= ~(kWholeRow << (row * F::kTile));
      } else {
        SumDirectly<F, 1>(pixels, taps, filters.inputs, sums);
        store(row, column, sums[0]);
        rest &= rest - 1;
      }
    }
  }
}

template <class F>
[[gnu::flatten]] void TransformOutput(const WinogradFilters& filters, const WinogradTile& tile,
                                      const float* planes, size_t plane_stride,
                                      const WinogradOutput& target) {
  // Copies, which the stores cannot be taken to change.
  const WinogradOutput output = target;
  const size_t channels = filters.outputs;
  const size_t rows = tile.rows;
  const size_t columns = tile.columns;
  const Vector low = Splat(output.low);
  const Vector high = Splat(output.high);
  const float hidden = tile.hidden;
  const float loudness = tile.loudness;
  ForVectors(channels, [&](size_t c) {
    const Vector bias = Load(filters.bias + c);
    // By how many axes magnify them. As integers, magnitudes keep their order and NaN is greatest.
    Bits largest[3] = {};
    AlongBothAxes<F::kSpan, F::kTile, F::Output>(
        [&](size_t row, size_t column) {
          const Vector value = Load(planes + (row * F::kSpan + column) * plane_stride + c);
          Bits& most = largest[(row == 3 || row == 4) + (column == 3 || column == 4)];
          most = Max(most, BitsAs<Bits>(Abs(value)));
          return value;
        },
        [&](size_t row, size_t column, Vector value) {
          if (row >= rows || column >= columns) return;
          const size_t place = row * output.row_stride + column * channels + c;
          value += bias;
          if (output.residual) value += Load(output.residual + place);
          Store(output.data + place, Clamp(value, low, high));
        });

    Bits worst = BitsAs<Bits>(hidden * Load(filters.output_scales + c));
    worst = Max(worst, BitsAs<Bits>(Abs(loudness * Load(filters.drifts + c))));
    worst = Max(worst, largest[0]);
    worst = Max(worst, BitsAs<Bits>(BitsAs<Vector>(largest[1]) * F::kGain));
    worst = Max(worst, BitsAs<Bits>(BitsAs<Vector>(largest[2]) * (F::kGain * F::kGain)));
    // This overflows before the transform can.
    constexpr float kHeadroom = 64;
    const Vector terms = Load(planes + kLastPlane<F> * plane_stride + c);
    // A window of zeros must give exactly the bias, however large that is.
    const Verdict verdict{
        BitsAs<Vector>(worst) * kHeadroom * (kRounding * filters.least_share / kHeadroom),
        terms > 0 ? Abs(bias) : Vector{}};
    if (__builtin_expect(!AllOf(verdict.Accepts(terms)), false)) {
      MendOutputs<F>(filters, tile, planes, plane_stride, target, c, verdict);
    }
  });
}

template <class F>
constexpr WinogradTransforms kTransforms{F::kTile, TransformWeights<F>, TransformInput<F>,
                                         TransformOutput<F>};

}  // namespace
}  // namespace epforge::xnnpack
