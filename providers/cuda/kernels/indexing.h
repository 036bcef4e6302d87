// Kernels that write elements by their indices, or put indices in order.
#pragma once

#include "elementwise.h"
#include "movement.h"

namespace epforge::cuda {

EPFORGE_DEVICE int64_t TargetOf(const Scatter& a, int64_t i) {
  const int64_t column = Split(i, a.width);
  return Load<I64>(a.indices, i) * a.width.value + column;
}

template <class T>
EPFORGE_DEVICE void Run(const Scatter& a) {
  const int64_t i = ThreadIndex();
  if (i < a.count) Move<T>(a.y, TargetOf(a, i), a.x, i);
}

// Other threads may have the same target, so this tries until none has come in between.
template <class T>
EPFORGE_DEVICE void Run(const Accumulate& a) {
  const int64_t i = ThreadIndex();
  if (i >= a.count) return;
  using Word = std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>;
  Word* target = static_cast<Word*>(a.y) + TargetOf(a, i);
  const Wide<T> update = Load<T>(a.x, i);
  const bool selects = a.function == Function::kMax || a.function == Function::kMin;
  for (Word seen = *target;;) {
    T value;
    memcpy(&value, &seen, sizeof value);
    const Wide<T> old = value;
    const bool wins = Exceeds(update, old, a.function == Function::kMin);
    value = !selects ? Combine(a.function, old, update) : wins ? update : old;
    Word wanted;
    memcpy(&wanted, &value, sizeof wanted);
    const Word found = atomicCAS(target, seen, wanted);
    if (found == seen) return;
    seen = found;
  }
}

// A thread finds one element's place in the merged stretch, by a search in the other half.
template <class T>
EPFORGE_DEVICE void Run(const SortRound& a) {
  int64_t row = ThreadIndex();
  if (row >= a.count) return;
  const int64_t place = Split(row, a.length);
  const int64_t length = a.length.value;
  const auto index_at = [&](int64_t at) {
    return a.from ? Load<I64>(a.from, row * length + at) : at;
  };
  const int64_t index = index_at(place);
  const Wide<T> own = Load<T>(a.x, row * length + index);
  const auto comes_before = [&](int64_t other_index) {
    const Wide<T> other = Load<T>(a.x, row * length + other_index);
    if (Exceeds(other, own)) return a.descending;
    return Exceeds(own, other) ? !a.descending : other_index < index;
  };

  // `run` is a power of two.
  const int64_t own_start = place & -a.run;
  const int64_t other_start = own_start ^ a.run;
  int64_t low = other_start;
  int64_t high = Clamp<int64_t>(length, other_start, other_start + a.run);
  while (low < high) {
    const int64_t middle = low + (high - low) / 2;
    if (comes_before(index_at(middle))) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const int64_t merged = (own_start & other_start) + (place - own_start) + (low - other_start);
  if (merged < a.kept) Store<I64>(a.y, row * a.kept + merged, index);
}

}  // namespace epforge::cuda
