// Only for files that are compiled for one instruction set: reductions of a row.
#pragma once

#include "simd/vector.h"

namespace epforge::xnnpack {
namespace {

// `term` takes a float and a vector alike.
template <class Term>
float Mean(const float* x, size_t count, const Term& term) {
  // Short runs hide the latency of additions, and keep a long row's sum accurate.
  constexpr size_t kRun = 16 * kLanes;
  double total = 0;
  size_t i = 0;
  while (i + 2 * kLanes <= count) {
    Vector sums[2] = {};
    for (const size_t end = i + kRun; i < end && i + 2 * kLanes <= count; i += 2 * kLanes) {
      sums[0] += term(Load(x + i));
      sums[1] += term(Load(x + i + kLanes));
    }
    total += SumOf(sums[0] + sums[1]);
  }
  for (; i < count; ++i) total += term(x[i]);
  return total / count;
}

// `pick` is `Min` or `Max`. A NaN may be ignored.
template <class Pick>
float Extreme(const float* x, size_t count, float start, const Pick& pick) {
  if (count < kLanes) {
    for (size_t i = 0; i < count; ++i) start = pick(start, x[i]);
    return start;
  }
  Vector lanes[2] = {Splat(start), Load(x + count - kLanes)};
  size_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    lanes[0] = pick(lanes[0], Load(x + i));
    lanes[1] = pick(lanes[1], Load(x + i + kLanes));
  }
  if (i + kLanes <= count) lanes[0] = pick(lanes[0], Load(x + i));
  return Fold(pick(lanes[0], lanes[1]), pick);
}

constexpr auto kGreater = [](auto a, auto b) { return Max(a, b); };

}  // namespace
}  // namespace epforge::xnnpack
