// Rotary position embedding, a thread for each element.
#pragma once

#include "thread.h"

namespace epforge::cuda {

template <class T>
EPFORGE_DEVICE void Run(const Rotate& a) {
  const int64_t i = ThreadIndex();
  int64_t row = i;
  const int64_t column = Split(row, a.width);
  if (row >= a.starts.count) return;
  const Positions<2> starts = Locate(a.starts, row);
  const int64_t own = starts.in[0] + column;
  float result = Load<T>(a.x, own);
  if (column < a.turned) {
    const int64_t distance = a.interleaved ? 1 : a.turned / 2;
    const bool is_first = a.interleaved ? column % 2 == 0 : column < distance;
    const float other = is_first ? -Load<T>(a.x, own + distance) : Load<T>(a.x, own - distance);
    const int64_t angle = starts.in[1] + column;
    result = result * Load<T>(a.cosines, angle) + other * Load<T>(a.sines, angle);
  }
  Store<T>(a.y, i, result);
}

}  // namespace epforge::cuda
