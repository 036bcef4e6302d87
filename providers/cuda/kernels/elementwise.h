// Kernels in which a thread computes one element from one element of each input.
#pragma once

#include "thread.h"

namespace epforge::cuda {

EPFORGE_DEVICE float Softplus(float x) { return fmaxf(x, 0) + log1pf(expf(-fabsf(x))); }

EPFORGE_DEVICE float Apply(const Unary& a, float x) {
  constexpr float kRootOfHalf = 0.70710678f;
  constexpr float kRootOfTwoOverPi = 0.79788456f;
  // clang-format off
  switch (a.function) {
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
    case Function::kLeakyRelu: return x < 0 ? a.first.real * x : x;
    case Function::kElu: return a.second.real * (x < 0 ? a.first.real * expm1f(x) : x);
    default: return Clamp(x, a.first.real, a.second.real);
  }
  // clang-format on
}

// Unsigned, so that the lowest integer wraps round as it does on a CPU.
EPFORGE_DEVICE int64_t Negated(int64_t x) { return 0 - static_cast<uint64_t>(x); }

EPFORGE_DEVICE int64_t Apply(const Unary& a, int64_t x) {
  // clang-format off
  switch (a.function) {
    case Function::kAbs: return x < 0 ? Negated(x) : x;
    case Function::kNeg: return Negated(x);
    case Function::kSign: return (x > 0) - (x < 0);
    case Function::kRelu: return x < 0 ? 0 : x;
    case Function::kNot: return !x;
    default: return Clamp(x, a.first.integer, a.second.integer);
  }
  // clang-format on
}

template <class T>
EPFORGE_DEVICE void Run(const Unary& a) {
  const int64_t i = ThreadIndex();
  if (i < a.count) Store<T>(a.y, i, Apply(a, Load<T>(a.x, i)));
}

EPFORGE_DEVICE float Combine(Function function, float a, float b) {
  // clang-format off
  switch (function) {
    case Function::kAdd: return a + b;
    case Function::kSub: return a - b;
    case Function::kMul: return a * b;
    case Function::kDiv: return a / b;
    case Function::kFmod: return fmodf(a, b);
    default: return b == 2 ? a * a : powf(a, b);
  }
  // clang-format on
}

EPFORGE_DEVICE int64_t Combine(Function function, int64_t a, int64_t b) {
  const uint64_t wrapping = a;
  // clang-format off
  switch (function) {
    case Function::kAdd: return wrapping + b;
    case Function::kSub: return wrapping - b;
    case Function::kMul: return wrapping * b;
    case Function::kAnd: return a && b;
    case Function::kOr: return a || b;
    // ONNX gives a division by zero no result.
    default: return b == 0 ? 0 : b == -1 ? Negated(a) : a / b;
  }
  // clang-format on
}

template <class T>
EPFORGE_DEVICE void Run(const Binary& a) {
  const int64_t i = ThreadIndex();
  if (i >= a.walk.count) return;
  const Positions<2> at = Locate(a.walk, i);
  const Wide<T> left = Load<T>(a.a, at.in[0]);
  const Wide<T> right = Load<T>(a.b, at.in[1]);
  // clang-format off
  switch (a.function) {
    case Function::kEqual: return Store<U8>(a.y, i, left == right);
    case Function::kGreater: return Store<U8>(a.y, i, left > right);
    case Function::kGreaterOrEqual: return Store<U8>(a.y, i, left >= right);
    case Function::kMax: return Store<T>(a.y, i, Exceeds(right, left) ? right : left);
    case Function::kMin: return Store<T>(a.y, i, Exceeds(right, left, true) ? right : left);
    default: return Store<T>(a.y, i, Combine(a.function, left, right));
  }
  // clang-format on
}

template <class T>
EPFORGE_DEVICE void Run(const Cast& a) {
  const int64_t i = ThreadIndex();
  if (i >= a.count) return;
  const Wide<T> x = Load<T>(a.x, i);
  // clang-format off
  switch (a.to) {
    case Element::kF32: return Store<F32>(a.y, i, x);
    case Element::kF16: return Store<F16>(a.y, i, static_cast<float>(x));
    case Element::kBF16: return Store<BF16>(a.y, i, static_cast<float>(x));
    case Element::kF64: return Store<F64>(a.y, i, x);
    case Element::kBool: return Store<U8>(a.y, i, x != 0);
    case Element::kI16: return Store<I16>(a.y, i, static_cast<int64_t>(x));
    case Element::kI32: return Store<I32>(a.y, i, static_cast<int64_t>(x));
    case Element::kI64: return Store<I64>(a.y, i, x);
    default: return Store<U8>(a.y, i, static_cast<int64_t>(x));
  }
  // clang-format on
}

template <class T>
EPFORGE_DEVICE void Run(const BatchNorm& a) {
  const int64_t i = ThreadIndex();
  if (i >= a.count) return;
  int64_t rest = i;
  Split(rest, a.inner);
  const int64_t c = Split(rest, a.channels);
  const float gain = Load<T>(a.scale, c) / sqrtf(Load<T>(a.variance, c) + a.epsilon);
  Store<T>(a.y, i, (Load<T>(a.x, i) - Load<T>(a.mean, c)) * gain + Load<T>(a.bias, c));
}

template <class T>
EPFORGE_DEVICE void StoreFinished(const Finish& a, int64_t i, int64_t channel, float result) {
  if (a.bias) result += Load<T>(a.bias, channel);
  if (a.residual) result += Load<T>(a.residual, i);
  Store<T>(a.y, i, Clamp(result, a.low, a.high));
}

template <class T>
EPFORGE_DEVICE void Run(const Finish& a) {
  const int64_t i = ThreadIndex();
  int64_t rest = i;
  if (i < a.count) StoreFinished<T>(a, i, Split(rest, a.channels), Load<T>(a.y, i));
}

}  // namespace epforge::cuda
