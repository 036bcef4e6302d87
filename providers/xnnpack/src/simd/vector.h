// Only for files that are compiled for one instruction set. All is local to each, and uses no
// inline function of the standard library: the linker could otherwise give other code a copy with
// instructions that the CPU lacks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

namespace epforge::xnnpack {
namespace {

#if defined(__AVX512F__)
constexpr size_t kLanes = 16;
#elif defined(__AVX__)
constexpr size_t kLanes = 8;
#else
constexpr size_t kLanes = 4;
#endif

using Vector = float __attribute__((vector_size(kLanes * sizeof(float))));
// What a comparison of vectors gives, and a vector's bits.
using Bits = int32_t __attribute__((vector_size(sizeof(Vector))));

template <class To, class From>
To BitsAs(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

// From a pointer to float, GCC 9 would copy the vector through the stack.
inline Vector Load(const void* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

inline void Store(float* to, Vector vector) { std::memcpy(to, &vector, sizeof vector); }

inline Vector Splat(float value) { return value - Vector{}; }

inline Vector Abs(Vector x) { return BitsAs<Vector>(BitsAs<Bits>(x) & INT32_MAX); }

// These two ignore a NaN in `b`.
template <class T>
T Min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
T Max(T a, T b) {
  return b > a ? b : a;
}

// NaN stays NaN.
template <class T>
T Clamp(T x, T low, T high) {
  return Min(Max(x, low), high);
}

template <size_t kDistance, size_t... kEach>
[[gnu::always_inline]] inline Vector SwapLanes(Vector lanes, std::index_sequence<kEach...>) {
  return Vector{lanes[kEach ^ kDistance]...};
}

// Combines the lanes by halves. One by one, each step would wait for the last.
template <size_t kHalf = kLanes / 2, class Combine>
[[gnu::always_inline]] inline float Fold(Vector lanes, const Combine& combine) {
  if constexpr (kHalf == 0) {
    return lanes[0];
  } else {
    const Vector partners = SwapLanes<kHalf>(lanes, std::make_index_sequence<kLanes>{});
    return Fold<kHalf / 2>(combine(lanes, partners), combine);
  }
}

inline float SumOf(Vector lanes) {
  return Fold(lanes, [](Vector a, Vector b) { return a + b; });
}

inline float GreatestOf(Vector lanes) {
  return Fold(lanes, [](Vector a, Vector b) { return Max(a, b); });
}

inline bool AllOf(Bits tests) {
  const auto both = [](Vector a, Vector b) {
    return BitsAs<Vector>(BitsAs<Bits>(a) & BitsAs<Bits>(b));
  };
  return BitsAs<int32_t>(Fold(BitsAs<Vector>(tests), both));
}

// A float loses the low bits of each term that it adds, and that error grows with their number. So
// a long sum is cut into parts, which this adds in doubles. `V` is a float, or a vector of them.
template <class V>
class LongSum {
 public:
  void Add(V part) {
    float floats[kWidth];
    std::memcpy(floats, &part, sizeof part);
    for (size_t i = 0; i < kWidth; ++i) totals_[i] += floats[i];
  }

  V Rounded() const {
    float floats[kWidth];
    for (size_t i = 0; i < kWidth; ++i) floats[i] = totals_[i];
    V sum;
    std::memcpy(&sum, floats, sizeof sum);
    return sum;
  }

 private:
  static constexpr size_t kWidth = sizeof(V) / sizeof(float);
  double totals_[kWidth] = {};
};

// Visits at least `kLanes` elements. The last vector may overlap the one before it.
template <class Body>
[[gnu::always_inline]] inline void ForVectors(size_t count, const Body& body) {
  for (size_t i = 0; i < count; i += kLanes) body(i + kLanes <= count ? i : count - kLanes);
}

}  // namespace
}  // namespace epforge::xnnpack
