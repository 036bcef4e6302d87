// The elementwise functions of floats.
#pragma once

#include "thread.h"

namespace epforge::cuda {

EPFORGE_DEVICE float Softplus(float x) { return fmaxf(x, 0) + log1pf(expf(-fabsf(x))); }

EPFORGE_DEVICE float Apply(Function function, float x, float first = 0, float second = 0) {
  constexpr float kRootOfHalf = 0.70710678f;
  constexpr float kRootOfTwoOverPi = 0.79788456f;
  // clang-format off
  switch (function) {
    case Function::kAbs: return fabsf(x);
    case Function::kNeg: return -x;
    case Function::kExp: return expf(x);
    case Function::kLog: return logf(x);
    case Function::kSin: return sinf(x);
    case Function::kCos: return cosf(x);
    case Function::kFloor: return floorf(x);
    case Function::kCeil: return ceilf(x);
    case Function::kRound: return rintf(x);
    case Function::kReciprocal: return 1 / x;
    case Function::kSqrt: return sqrtf(x);
    case Function::kErf: return erff(x);
    case Function::kSign: return x > 0 ? 1 : x < 0 ? -1 : x;
    case Function::kRelu: return x < 0 ? 0 : x;
    case Function::kSigmoid: return 1 / (1 + expf(-x));
    case Function::kTanh: return tanhf(x);
    case Function::kTan: return tanf(x);
    case Function::kAsin: return asinf(x);
    case Function::kAcos: return acosf(x);
    case Function::kAtan: return atanf(x);
    case Function::kSinh: return sinhf(x);
    case Function::kCosh: return coshf(x);
    case Function::kAsinh: return asinhf(x);
    case Function::kAcosh: return acoshf(x);
    case Function::kAtanh: return atanhf(x);
    case Function::kGelu: return 0.5f * x * (1 + erff(x * kRootOfHalf));
    case Function::kGeluTanh:
      return 0.5f * x * (1 + tanhf(kRootOfTwoOverPi * (x + 0.044715f * x * x * x)));
    case Function::kHardSwish: return x * Clamp(x / 6 + 0.5f, 0.f, 1.f);
    case Function::kSoftplus: return x != x ? x : Softplus(x);
    case Function::kMish: return x * tanhf(Softplus(x));
    case Function::kSilu: return x / (1 + expf(-x));
    case Function::kLeakyRelu: return x < 0 ? first * x : x;
    case Function::kElu: return second * (x < 0 ? first * expm1f(x) : x);
    default: return Clamp(x, first, second);
  }
  // clang-format on
}

EPFORGE_DEVICE float Combine(Function function, float a, float b) {
  // clang-format off
  switch (function) {
    case Function::kAdd: return a + b;
    case Function::kSub: return a - b;
    case Function::kMul: return a * b;
    case Function::kDiv: return a / b;
    case Function::kMax: return Exceeds(b, a) ? b : a;
    case Function::kMin: return Exceeds(b, a, true) ? b : a;
    case Function::kFmod: return fmodf(a, b);
    default: return b == 2 ? a * a : powf(a, b);
  }
  // clang-format on
}

// These two leave `x` as it is for an operand that is null.
template <class Pack>
EPFORGE_DEVICE Floats<Pack> Plus(const Floats<Pack>& x, const void* addend, int64_t index) {
  if (!addend) return x;
  const Floats<Pack> other = LoadPack<Pack>(addend, index);
  return EachLane<Pack>([&](int lane) { return x.at[lane] + other.at[lane]; });
}

template <class Pack>
EPFORGE_DEVICE Floats<Pack> Times(const Floats<Pack>& x, const void* factor, int64_t index) {
  if (!factor) return x;
  const Floats<Pack> other = LoadPack<Pack>(factor, index);
  return EachLane<Pack>([&](int lane) { return x.at[lane] * other.at[lane]; });
}

}  // namespace epforge::cuda
