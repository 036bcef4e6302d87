// Operators that map each element of one tensor. Reals are computed as double, and rounded once.
#pragma once

#include <array>

#include "core/plan.h"

namespace cann_emulator {

using Parameters = std::array<double, 3>;
using RealMap = double (*)(double x, const Parameters& parameters);
using IntegerMap = int64_t (*)(int64_t x);

struct Unary {
  Types types;
  RealMap real;
  // Needed only if `types` has integers.
  IntegerMap integer = nullptr;
  Ranks ranks = {};
  bool accepts_empty = true;
};

void PlanUnary(Plan& plan, const aclTensor* self, const aclTensor* out, const Unary& unary,
               const Parameters& parameters = {});

// Makes a RealMap of an expression in `x` and the parameters `p`.
#define REAL_MAP(...) \
  [](double x, [[maybe_unused]] const Parameters& p) -> double { return __VA_ARGS__; }

// The arguments after the name are the fields of a Unary.
#define DEFINE_UNARY(Name, ...)                                                      \
  DEFINE_OPERATOR(Name, PlanUnary(plan, self, out, Unary{__VA_ARGS__}), (self, out), \
                  const aclTensor* self, aclTensor* out)

// Integers wrap around, as they do on the device.
inline int64_t WrappingAdd(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}

inline int64_t WrappingMultiply(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

// Unlike std::max and std::min, these give NaN if either is NaN.
template <typename T>
T Larger(T a, T b) {
  return a > b || a != a ? a : b;
}

template <typename T>
T Smaller(T a, T b) {
  return a < b || a != a ? a : b;
}

}  // namespace cann_emulator
