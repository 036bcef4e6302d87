// Kernels in which a thread computes one element from one element of each input.
#pragma once

#include "functions.h"

namespace epforge::cuda {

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
    default: return Clamp(x, a.low, a.high);
  }
  // clang-format on
}

template <class T>
EPFORGE_DEVICE void Run(const Unary& a) {
  const int64_t i = ThreadIndex();
  if (i < a.count) Store<T>(a.y, i, Apply(a, Load<T>(a.x, i)));
}

EPFORGE_DEVICE int64_t Combine(Function function, int64_t a, int64_t b) {
  const uint64_t wrapping = a;
  // clang-format off
  switch (function) {
    case Function::kAdd: return wrapping + b;
    case Function::kSub: return wrapping - b;
    case Function::kMul: return wrapping * b;
    case Function::kMax: return a > b ? a : b;
    case Function::kMin: return a < b ? a : b;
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

template <class Pack>
EPFORGE_DEVICE void Run(const BatchNorm& a) {
  using T = ElementOf<Pack>;
  const int64_t i = ThreadIndex();
  if (i * kLanes<Pack> >= a.count) return;
  const Floats<Pack> x = LoadPack<Pack>(a.x, i);
  const auto normalized = [&](int lane) {
    int64_t rest = i * kLanes<Pack> + lane;
    Split(rest, a.inner);
    const int64_t c = Split(rest, a.channels);
    const float gain = Load<T>(a.scale, c) / sqrtf(Load<T>(a.variance, c) + a.epsilon);
    return (x.at[lane] - Load<T>(a.mean, c)) * gain + Load<T>(a.bias, c);
  };
  StorePack<Pack>(a.y, i, EachLane<Pack>(normalized));
}

}  // namespace epforge::cuda
