// The data on which tuning tries an operation's candidates, and the comparison of their results.
#pragma once

#include "thread.h"

namespace epforge::cuda {

template <class T>
EPFORGE_DEVICE void Run(const Randomize& a) {
  const int64_t i = ThreadIndex();
  if (i >= a.count) return;
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  uint64_t bits = (i + 1 + (uint64_t{a.seed} << 48)) * kOdd;
  bits = (bits ^ bits >> 29) * kOdd;
  bits = (bits ^ bits >> 32) * kOdd;
  // All of a float's digits are in use, so that rounding an operand shows.
  const float number = (static_cast<int32_t>(bits >> 40) * 0x1p-23f - 1) * a.amplitude;
  if constexpr (std::is_integral_v<T>) {
    Store<T>(a.y, i, number > 0);
  } else {
    Store<T>(a.y, i, number);
  }
}

template <class T>
EPFORGE_DEVICE void Run(const Compare& a) {
  const int64_t i = ThreadIndex();
  if (i >= a.count) return;
  const float x = Load<T>(a.x, i);
  const float expected = Load<T>(a.expected, i);
  const float allowed = a.tolerance * (1 + fabsf(expected));
  const bool is_close = allowed < INFINITY && fabsf(x - expected) <= allowed;
  if (!is_close && x != expected && (x == x || expected == expected)) Store<U8>(a.y, 0, 1);
}

}  // namespace epforge::cuda
