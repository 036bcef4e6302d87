// Kernels that move elements without looking at them, and so need only their width.
#pragma once

#include "thread.h"

namespace epforge::cuda {

using B1 = uint8_t;
using B2 = uint16_t;
using B4 = uint32_t;
using B8 = uint64_t;
struct alignas(16) B16 {
  uint64_t halves[2];
};

template <class T>
EPFORGE_DEVICE void Move(void* to, int64_t target, const void* from, int64_t source) {
  static_cast<T*>(to)[target] = static_cast<const T*>(from)[source];
}

template <class T>
EPFORGE_DEVICE void Run(const Copy& a) {
  const int64_t i = ThreadIndex();
  if (i >= a.walk.count) return;
  const Positions<2> at = Locate(a.walk, i);
  Move<T>(a.y, at.in[1], a.x, at.in[0]);
}

template <class T>
EPFORGE_DEVICE void Run(const Fill& a) {
  const int64_t i = ThreadIndex();
  if (i < a.count) Store<T>(a.y, i, a.bits);
}

template <class T>
EPFORGE_DEVICE void Run(const Where& a) {
  const int64_t i = ThreadIndex();
  if (i >= a.walk.count) return;
  const Positions<3> at = Locate(a.walk, i);
  const bool first = Load<U8>(a.condition, at.in[0]);
  Move<T>(a.y, i, first ? a.a : a.b, first ? at.in[1] : at.in[2]);
}

// An index that is out of range reads the nearest element. The run fails afterwards.
template <class T>
EPFORGE_DEVICE void Run(const Gather& a) {
  const int64_t i = ThreadIndex();
  if (i >= a.count) return;
  int64_t outer = i;
  const int64_t inner = Split(outer, a.inner);
  const int64_t pick = Split(outer, a.picks);
  const int64_t given = a.wide_indices ? Load<I64>(a.indices, pick) : Load<I32>(a.indices, pick);
  const int64_t index = Clamp<int64_t>(given < 0 ? given + a.extent : given, 0, a.extent - 1);
  Move<T>(a.y, i, a.x, (outer * a.extent + index) * a.inner.value + inner);
}

}  // namespace epforge::cuda
