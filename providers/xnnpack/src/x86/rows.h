// Only for the microkernels. All is local to them, for the reason that simd/vector.h gives.
#pragma once

#include <immintrin.h>

#include <cstring>

#include "simd/vector.h"
#include "upcoming.h"
#include "x86/microkernels.h"

namespace epforge::xnnpack::x86 {
namespace {

// A row's sums in a tile, which leaves room in the registers for one step's weights.
constexpr size_t kVectors = kLanes == 16 ? 4 : 2;
constexpr size_t kTileColumns = kVectors * kLanes;

template <size_t kValue>
struct Count {
  static constexpr size_t value = kValue;
};

// Calls `body` with `count` as a constant, so that the sums can be registers.
template <size_t kMost, class Body>
[[gnu::always_inline]] inline void WithCount(size_t count, const Body& body) {
  if constexpr (kMost > 1) {
    if (count < kMost) return WithCount<kMost - 1>(count, body);
  }
  body(Count<kMost>{});
}

// Fetches the upcoming weights evenly over a call. All at once, they would stall it.
class Prefetcher {
 public:
  // `otherwise` is fetched if no weights are upcoming.
  Prefetcher(size_t columns, size_t steps_per_tile, Upcoming otherwise) {
    const Upcoming wanted = upcoming.bytes ? upcoming : otherwise;
    upcoming.bytes = 0;
    const size_t steps = (columns + kTileColumns - 1) / kTileColumns * steps_per_tile;
    next_ = wanted.address;
    step_ = (wanted.bytes + steps - 1) / steps;
  }

  void Step() {
    _mm_prefetch(reinterpret_cast<const char*>(next_), _MM_HINT_T1);
    next_ += step_;
  }

 private:
  uintptr_t next_;
  size_t step_;
};

inline const char* RowOf(const void* pointer, size_t offset, const void* zero) {
  return static_cast<const char*>(pointer) + (pointer == zero ? 0 : offset);
}

// These two give functions of a tap and a row.
inline auto Contiguous(const void* a, size_t stride) {
  return [=](size_t, size_t row) { return static_cast<const char*>(a) + row * stride; };
}

template <size_t kRows>
auto Indirect(const void** pointers, size_t offset, const void* zero) {
  return [=](size_t tap, size_t row) { return RowOf(pointers[tap * kRows + row], offset, zero); };
}

// Stores no more than `columns` of it.
inline void StoreFloats(float* to, Vector vector, size_t columns = kLanes) {
  if (__builtin_expect(columns >= kLanes, true)) return Store(to, vector);
#ifdef __AVX512F__
  _mm512_mask_storeu_ps(to, (1u << columns) - 1, vector);
#elif defined(__AVX__)
  const Bits lanes{0, 1, 2, 3, 4, 5, 6, 7};
  _mm256_maskstore_ps(to, BitsAs<__m256i>(lanes < static_cast<int32_t>(columns)), vector);
#else
  for (size_t i = 0; i < columns; ++i) to[i] = vector[i];
#endif
}

// NaN stays NaN.
inline Vector Clamp(Vector x, const float* low, const float* high) {
#ifdef __AVX512F__
  // GCC 12 warns about its own header in the forms without a mask.
  return _mm512_maskz_min_ps(-1, Splat(*high), _mm512_maskz_max_ps(-1, Splat(*low), x));
#elif defined(__AVX__)
  return _mm256_min_ps(_mm256_broadcast_ss(high), _mm256_max_ps(_mm256_broadcast_ss(low), x));
#else
  return _mm_min_ps(Splat(*high), _mm_max_ps(Splat(*low), x));
#endif
}

}  // namespace
}  // namespace epforge::xnnpack::x86
