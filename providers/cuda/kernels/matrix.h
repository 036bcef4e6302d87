// Matrix products, a thread for each output element. They do what cuBLASLt is not given.
#pragma once

#include "finish.h"

namespace epforge::cuda {

template <class T>
EPFORGE_DEVICE void Run(const Multiply& m) {
  const int64_t i = ThreadIndex();
  if (i >= m.finish.count) return;
  int64_t matrix = i;
  const int64_t column = Split(matrix, m.finish.channels);
  const int64_t row = Split(matrix, m.rows);
  const int64_t a = matrix * m.a_steps.batch + row * m.a_steps.row;
  const int64_t b = matrix * m.b_steps.batch + column * m.b_steps.column;
  Total<float> sum;
  for (int64_t k = 0; k < m.depth; ++k) {
    sum.Add(Load<T>(m.a, a + k * m.a_steps.column) * Load<T>(m.b, b + k * m.b_steps.row));
  }
  if (m.is_in_float) return Store<F32>(m.finish.y, i, m.alpha * sum.Get());
  const float addend = m.addend ? m.beta * Load<T>(m.addend, i) : 0;
  StoreFinished<T>(m.finish, i, column, {{m.alpha * sum.Get() + addend}});
}

template <class T>
EPFORGE_DEVICE void Run(const MultiplyBytes& m) {
  const int64_t i = ThreadIndex();
  if (i >= m.count) return;
  int64_t row = i;
  const int64_t column = Split(row, m.columns);
  int64_t matrix = row;
  Split(matrix, m.rows);
  const T* a = static_cast<const T*>(m.a) + row * m.depth;
  const T* b = static_cast<const T*>(m.b) + (matrix * m.columns.value + column) * m.depth;
  uint32_t sum = 0;
  for (int64_t k = 0; k < m.depth; ++k) sum += a[k] * b[k];
  Store<I32>(m.y, i, sum);
}

}  // namespace epforge::cuda
