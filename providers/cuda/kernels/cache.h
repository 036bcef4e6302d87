// Putting new rows into a decoder's cache.
#pragma once

#include "movement.h"

namespace epforge::cuda {

template <class T>
EPFORGE_DEVICE void Run(const Append& a) {
  int64_t matrix = ThreadIndex();
  if (matrix >= a.count) return;
  const int64_t column = Split(matrix, a.width);
  const int64_t visited = Split(matrix, a.rows);
  int64_t sequence = matrix;
  Split(sequence, a.groups);
  const int64_t start = Load<I64>(a.spans, 2 * sequence);
  const auto at = [&](int64_t rows, int64_t row) {
    return (matrix * rows + row) * a.width.value + column;
  };
  const int64_t row = a.y == a.past ? start + visited : visited;
  if (row < start) {
    Move<T>(a.y, at(a.capacity, row), a.past, at(a.past_capacity, row));
  } else if (row < start + a.added) {
    Move<T>(a.y, at(a.capacity, row), a.x, at(a.added, row - start));
  } else {
    static_cast<T*>(a.y)[at(a.capacity, row)] = T{};
  }
}

}  // namespace epforge::cuda
