// Only for kernels.cc. Each transform is written for one axis, and applied along both.
//
// The transforms mix all the pixels of a tile, so each output gets rounding errors in proportion to
// the tile's largest value. That is harmless only if the terms of the output's own sum are not much
// smaller. The last plane estimates those terms from below, and an output that falls short is
// summed directly. So are all the outputs of a tile with an infinity, a NaN or an overflow.
#pragma once

#include "simd/kernels.h"
#include "simd/vector.h"

namespace epforge::xnnpack {
namespace {

// Interpolates at 0, 1, -1 and infinity.
struct F2 {
  static constexpr size_t kTile = 2;
  static constexpr size_t kSpan = 4;
  // One pixel can be in all four windows, and in one of them under the smallest tap.
  static constexpr float kTapSpread = 1;
  static constexpr float kGain = 1;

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
  static constexpr float kTapSpread = 6;
  // How much `Output` magnifies planes 3 and 4.
  static constexpr float kGain = 2 * kB;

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
    peak = Max(peak, most * Load(filters.input_scales + c));
  });
  tile.peak = GreatestOf(peak);
}

// Judges the sums of one tile, for a vector of output channels.
struct Verdict {
  // What the magnitudes of a sum's terms must add up to. It may be infinite or NaN.
  Vector needed;
  Vector bias;

  Bits Accepts(Vector terms) const { return needed - terms - bias <= 0; }
};

// Sums the windows of one row of a tile directly, for one output channel.
template <class F>
void SumRow(const float* const* pixels, const float* taps, size_t channels,
            float (&result)[F::kTile]) {
  Vector sums[F::kTile] = {};
  float tails[F::kTile] = {};
  for (size_t tap = 0; tap < 9; ++tap, taps += channels) {
    const float* const* x = pixels + tap / 3 * F::kSpan + tap % 3;
    size_t c = 0;
    for (; c + kLanes <= channels; c += kLanes) {
#pragma GCC unroll 4
      for (size_t i = 0; i < F::kTile; ++i) sums[i] += Load(x[i] + c) * Load(taps + c);
    }
    for (; c < channels; ++c) {
#pragma GCC unroll 4
      for (size_t i = 0; i < F::kTile; ++i) tails[i] += x[i][c] * taps[c];
    }
  }
#pragma GCC unroll 4
  for (size_t i = 0; i < F::kTile; ++i) result[i] = SumOf(sums[i]) + tails[i];
}

// For the channels from `first` on. A sum's own magnitude may yet show that its terms are large.
template <class F>
[[gnu::noinline]] void MendOutputs(const WinogradFilters& filters, const WinogradTile& tile,
                                   const float* planes, size_t plane_stride,
                                   const WinogradOutput& output, size_t first, Verdict verdict) {
  const auto read = [&](size_t row, size_t column) {
    return Load(planes + (row * F::kSpan + column) * plane_stride + first);
  };
  const Vector terms = Load(planes + kLastPlane<F> * plane_stride + first);
  Bits doubts[F::kTile] = {};
  AlongBothAxes<F::kSpan, F::kTile, F::Output>(read, [&](size_t row, size_t column, Vector sum) {
    if (column < tile.columns) doubts[row] |= ~verdict.Accepts(Max(terms, Abs(sum)));
  });
  for (size_t lane = 0; lane < kLanes; ++lane) {
    const size_t channel = first + lane;
    for (size_t row = 0; row < tile.rows; ++row) {
      if (!doubts[row][lane]) continue;
      float sums[F::kTile];
      SumRow<F>(tile.pixels + row * F::kSpan, filters.taps + channel * 9 * filters.inputs,
                filters.inputs, sums);
      for (size_t column = 0; column < tile.columns; ++column) {
        const size_t place = row * output.row_stride + column * filters.outputs + channel;
        float value = sums[column] + filters.bias[channel];
        if (output.residual) value += output.residual[place];
        output.data[place] = Clamp(value, output.low, output.high);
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
  // Large channels that cancel each other leave their rounding in the planes, but not their size.
  const float hidden = tile.peak > 0 ? Max(tile.peak, kLeastWinogradScale) / 4 : 0;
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
    worst = Max(worst, largest[0]);
    worst = Max(worst, BitsAs<Bits>(BitsAs<Vector>(largest[1]) * F::kGain));
    worst = Max(worst, BitsAs<Bits>(BitsAs<Vector>(largest[2]) * (F::kGain * F::kGain)));
    // This overflows before the transform can.
    constexpr float kHeadroom = 64;
    const Vector terms = Load(planes + kLastPlane<F> * plane_stride + c);
    // A window of zeros must give exactly the bias, however large that is.
    const Verdict verdict{BitsAs<Vector>(worst) * kHeadroom * (filters.least_share / kHeadroom),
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
