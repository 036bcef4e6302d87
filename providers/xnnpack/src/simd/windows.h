// Only for kernels.cc. Pools and depthwise convolutions, in which each channel keeps to itself.
#pragma once

#include "simd/kernels.h"
#include "simd/vector.h"

namespace epforge::xnnpack {
namespace {

// Ending a part costs little beside this many taps.
constexpr size_t kTapsPerPart = 256;

// An image may have fewer channels than a vector has lanes.
template <size_t kWidth>
struct Lanes {
  typedef float Type __attribute__((vector_size(kWidth * sizeof(float))));
};

template <>
struct Lanes<1> {
  using Type = float;
};

template <class V>
V LoadAs(const void* from) {
  V lanes;
  std::memcpy(&lanes, from, sizeof lanes);
  return lanes;
}

struct Greatest {
  static constexpr bool kSumsInParts = false;

  template <class V>
  V Start(size_t) const {
    return V{} - __builtin_inff();
  }
  template <class V>
  V Take(V most, V x, size_t, size_t) const {
    return x != x ? x : Max(most, x);
  }
  template <class V>
  V Finish(V most) const {
    return most;
  }
};

struct Average {
  static constexpr bool kSumsInParts = false;
  float count;

  template <class V>
  V Start(size_t) const {
    return V{};
  }
  template <class V>
  V Take(V sum, V x, size_t, size_t) const {
    return sum + x;
  }
  template <class V>
  V Finish(V sum) const {
    return sum / count;
  }
};

struct Weighted : DepthwiseFilters {
  static constexpr bool kSumsInParts = false;
  size_t channels;

  template <class V>
  V Start(size_t c) const {
    return LoadAs<V>(bias + c);
  }
  template <class V>
  V Take(V sum, V x, size_t tap, size_t c) const {
    return sum + x * LoadAs<V>(weights + tap * channels + c);
  }
  template <class V>
  V Finish(V sum) const {
    return Clamp(sum, low - V{}, high - V{});
  }
};

// For a rule that adds, and windows with more taps than one float should take.
template <class Rule>
struct InParts : Rule {
  static constexpr bool kSumsInParts = true;
};

// `kPixels` windows from number `pixel` on, and `kCount` vectors of channels from `c` on.
template <size_t kWidth, size_t kCount, size_t kPixels, class Rule>
void CombineBlock(const WindowRun& run, const Rule& rule, size_t pixel, size_t c) {
  using V = typename Lanes<kWidth>::Type;
  constexpr size_t kResults = kCount * kPixels;
  const auto channel = [&](size_t i) { return c + i % kCount * kWidth; };
  const auto take = [&](V* results, size_t first, size_t last) {
    for (size_t tap = first; tap < last; ++tap) {
      const auto [start, step] = run.taps[tap];
#pragma GCC unroll 8
      for (size_t i = 0; i < kResults; ++i) {
        const float* x = static_cast<const float*>(start) + (pixel + i / kCount) * step;
        results[i] = rule.Take(results[i], LoadAs<V>(x + channel(i)), tap, channel(i));
      }
    }
  };
  V results[kResults];
#pragma GCC unroll 8
  for (size_t i = 0; i < kResults; ++i) results[i] = rule.template Start<V>(channel(i));
  if constexpr (Rule::kSumsInParts) {
    LongSum<V> totals[kResults];
    for (size_t first = 0; first < run.count; first += kTapsPerPart) {
      take(results, first, Min(run.count, first + kTapsPerPart));
      for (size_t i = 0; i < kResults; ++i) {
        totals[i].Add(results[i]);
        results[i] = V{};
      }
    }
    for (size_t i = 0; i < kResults; ++i) results[i] = totals[i].Rounded();
  } else {
    take(results, 0, run.count);
  }
#pragma GCC unroll 8
  for (size_t i = 0; i < kResults; ++i) {
    const V result = rule.Finish(results[i]);
    float* y = static_cast<float*>(run.output) + (pixel + i / kCount) * run.channels;
    std::memcpy(y + channel(i), &result, sizeof result);
  }
}

// The last vector may overlap the one before it.
template <size_t kWidth, size_t kPixels, class Rule>
void CombinePixels(const WindowRun& run, const Rule& rule, size_t pixel) {
  constexpr size_t kCount = kWidth < kLanes ? 1 : kPixels == 1 ? 4 : 2;
  size_t c = 0;
  for (; kCount > 1 && c + kCount * kWidth <= run.channels; c += kCount * kWidth) {
    CombineBlock<kWidth, kCount, kPixels>(run, rule, pixel, c);
  }
  for (; c < run.channels; c += kWidth) {
    CombineBlock<kWidth, 1, kPixels>(run, rule, pixel, Min(c, run.channels - kWidth));
  }
}

// It takes copies, which the stores cannot be taken to change.
template <size_t kWidth, class Rule>
[[gnu::flatten]] void Combine(const WindowRun run, const Rule rule) {
  if constexpr (kWidth > 1) {
    if (run.channels < kWidth) return Combine<(kWidth > 4 ? kWidth / 2 : 1)>(run, rule);
  }
  size_t pixel = 0;
  for (; pixel + 4 <= run.pixels; pixel += 4) CombinePixels<kWidth, 4>(run, rule, pixel);
  for (; pixel < run.pixels; ++pixel) CombinePixels<kWidth, 1>(run, rule, pixel);
}

void MaxPool(const WindowRun& run) { Combine<kLanes>(run, Greatest{}); }

template <class Rule>
void Sum(const WindowRun& run, const Rule& rule) {
  if (run.count > kTapsPerPart) return Combine<kLanes>(run, InParts<Rule>{rule});
  Combine<kLanes>(run, rule);
}

void AveragePool(const WindowRun& run, size_t count) {
  Sum(run, Average{static_cast<float>(count)});
}

void Depthwise(const WindowRun& run, const DepthwiseFilters& filters) {
  Sum(run, Weighted{filters, run.channels});
}

}  // namespace
}  // namespace epforge::xnnpack
