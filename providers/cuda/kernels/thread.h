// What every kernel is built from: its place in the grid, its indices and its number types.
#pragma once

#include <cuda_fp16.h>

#include <cmath>
#include <cstring>
#include <type_traits>

#include "arguments.h"

#define EPFORGE_DEVICE __device__ inline

// An array stays in registers only if the loops over it are unrolled.
#ifdef __CUDACC__
#define EPFORGE_UNROLL _Pragma("unroll")
#define EPFORGE_KEEP_LOOP _Pragma("unroll 1")
#else
#define EPFORGE_UNROLL
#define EPFORGE_KEEP_LOOP
#endif

namespace epforge::cuda {

using F32 = float;
using F16 = __half;
using F64 = double;
using I8 = int8_t;
using U8 = uint8_t;
using I16 = int16_t;
using I32 = int32_t;
using I64 = int64_t;

// The upper half of a float.
struct BF16 {
  // Rounds to the nearest, and ties to even.
  EPFORGE_DEVICE explicit BF16(float x) {
    uint32_t whole;
    memcpy(&whole, &x, sizeof whole);
    bits = x != x ? 0x7fc0 : (whole + 0x7fff + (whole >> 16 & 1)) >> 16;
  }
  EPFORGE_DEVICE explicit operator float() const {
    const uint32_t whole = uint32_t{bits} << 16;
    float x;
    memcpy(&x, &whole, sizeof x);
    return x;
  }

  uint16_t bits;
};

// The type that arithmetic on stored `T`s is done in.
template <class T>
using Wide = std::conditional_t<std::is_integral_v<T>, int64_t,
                                std::conditional_t<std::is_same_v<T, F64>, double, float>>;

template <class T>
EPFORGE_DEVICE Wide<T> Load(const void* tensor, int64_t position) {
  return static_cast<Wide<T>>(static_cast<const T*>(tensor)[position]);
}

template <class T, class Number>
EPFORGE_DEVICE void Store(void* tensor, int64_t position, Number number) {
  static_cast<T*>(tensor)[position] = static_cast<T>(number);
}

// Neighbours that are read or written together, which takes their alignment.
template <class T, int N>
struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Vector {
  T at[N];
};

// The `N` neighbours from `position` on, which is a multiple of `N`.
template <class T, int N>
EPFORGE_DEVICE Vector<float, N> LoadVector(const void* tensor, int64_t position) {
  const auto stored =
      *reinterpret_cast<const Vector<T, N>*>(static_cast<const T*>(tensor) + position);
  Vector<float, N> result;
  EPFORGE_UNROLL
  for (int i = 0; i < N; ++i) result.at[i] = static_cast<float>(stored.at[i]);
  return result;
}

// A pack is what a thread reads at once: one of these two, or a single element.
using F32x4 = Vector<F32, 4>;
using F16x8 = Vector<F16, 8>;

template <class Pack>
struct Packed {
  using Element = Pack;
};
template <class T, int N>
struct Packed<Vector<T, N>> {
  using Element = T;
};

template <class Pack>
using ElementOf = typename Packed<Pack>::Element;
template <class Pack>
inline constexpr int kLanes = sizeof(Pack) / sizeof(ElementOf<Pack>);
template <class Pack>
using Floats = Vector<float, kLanes<Pack>>;

// `lane(i)` for each lane.
template <class Pack, class Lane>
EPFORGE_DEVICE Floats<Pack> EachLane(const Lane& lane) {
  Floats<Pack> result;
  EPFORGE_UNROLL
  for (int i = 0; i < kLanes<Pack>; ++i) result.at[i] = lane(i);
  return result;
}

template <int N>
EPFORGE_DEVICE float SumOf(const Vector<float, N>& terms) {
  float sum = terms.at[0];
  EPFORGE_UNROLL
  for (int i = 1; i < N; ++i) sum += terms.at[i];
  return sum;
}

// `index` counts packs.
template <class Pack>
EPFORGE_DEVICE Floats<Pack> LoadPack(const void* tensor, int64_t index) {
  return LoadVector<ElementOf<Pack>, kLanes<Pack>>(tensor, index * kLanes<Pack>);
}

template <class Pack>
EPFORGE_DEVICE void StorePack(void* tensor, int64_t index, const Floats<Pack>& numbers) {
  using Stored = Vector<ElementOf<Pack>, kLanes<Pack>>;
  Stored stored;
  EPFORGE_UNROLL
  for (int i = 0; i < kLanes<Pack>; ++i) stored.at[i] = static_cast<ElementOf<Pack>>(numbers.at[i]);
  static_cast<Stored*>(tensor)[index] = stored;
}

// `N` elements that lie `step` apart. Those from the `count`th on are zeros, and are not read.
template <class T, int N>
EPFORGE_DEVICE Vector<float, N> LoadSome(const void* tensor, int64_t position, int64_t step,
                                         int64_t count) {
  Vector<float, N> result;
  EPFORGE_UNROLL
  for (int i = 0; i < N; ++i) result.at[i] = i < count ? Load<T>(tensor, position + i * step) : 0;
  return result;
}

template <int N>
EPFORGE_DEVICE float Dot(const Vector<float, N>& a, const Vector<float, N>& b) {
  float sum = 0;
  EPFORGE_UNROLL
  for (int i = 0; i < N; ++i) sum += a.at[i] * b.at[i];
  return sum;
}

EPFORGE_DEVICE int64_t Least(int64_t a, int64_t b) { return a < b ? a : b; }

EPFORGE_DEVICE int64_t ThreadIndex() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

// Leaves the quotient in `number`, which is not negative, and returns the remainder.
EPFORGE_DEVICE int64_t Split(int64_t& number, const Divisor& divisor) {
  const int64_t whole = number;
  if ((whole | divisor.value) < kQuickDivision) {
    const uint32_t low = whole;
    const uint32_t high = static_cast<uint32_t>(uint64_t{low} * divisor.multiplier >> 32);
    number = (high + low) >> divisor.shift;
  } else {
    number = whole / divisor.value;
  }
  return whole - number * divisor.value;
}

template <int N>
struct Positions {
  int64_t in[N];
};

template <int N>
EPFORGE_DEVICE Positions<N> Locate(const Walk<N>& walk, int64_t index) {
  Positions<N> positions{};
  for (int axis = walk.rank - 1; axis >= 0; --axis) {
    const int64_t coordinate = axis == 0 ? index : Split(index, walk.extents[axis]);
    for (int i = 0; i < N; ++i) positions.in[i] += coordinate * walk.strides[axis][i];
  }
  return positions;
}

// Adds in runs, because a float that has grown large no longer notices a single small term.
template <class Number>
class Total {
 public:
  EPFORGE_DEVICE void Add(Number term) {
    run_ += term;
    if (++length_ % kRun != 0) return;
    earlier_ += run_;
    run_ = 0;
  }
  EPFORGE_DEVICE Number Get() const { return earlier_ + run_; }

 private:
  static constexpr uint32_t kRun = 1024;
  Number earlier_ = 0;
  Number run_ = 0;
  uint32_t length_ = 0;
};

// NaN stays NaN, and `high` wins where the bounds cross.
template <class Number>
EPFORGE_DEVICE Number Clamp(Number x, Number low, Number high) {
  x = x < low ? low : x;
  return x > high ? high : x;
}

// As in NumPy, NaN is both the greatest and the least.
template <class Number>
EPFORGE_DEVICE bool Exceeds(Number a, Number b, bool downwards = false) {
  return (downwards ? a < b : a > b) || (a != a && b == b);
}

}  // namespace epforge::cuda
