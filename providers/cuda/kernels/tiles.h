// What the kernels share that multiply tiles in shared memory. A thread has four by four sums.
#pragma once

#include "thread.h"

namespace epforge::cuda {

using Four = Vector<float, 4>;

// How many neighbours a thread brings into shared memory at once.
template <class Pack>
inline constexpr int kRunOf = kLanes<Pack> < 4 ? 4 : kLanes<Pack>;

template <int N>
EPFORGE_DEVICE void Put(Four* to, const Vector<float, N>& run) {
  EPFORGE_UNROLL
  for (int i = 0; i < N; i += 4) {
    to[i / 4] = {{run.at[i], run.at[i + 1], run.at[i + 2], run.at[i + 3]}};
  }
}

// Adds the dot products of four rows of `left` and four of `right`, which are `length` long. Each
// `step` leads from one of those rows to the next.
EPFORGE_DEVICE void AddDots(Four (&sums)[4], const Four* left, int left_step, const Four* right,
                            int right_step, int length) {
  for (int k = 0; k < length; ++k) {
    Four columns[4];
    EPFORGE_UNROLL
    for (int j = 0; j < 4; ++j) columns[j] = right[j * right_step + k];
    EPFORGE_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Four row = left[i * left_step + k];
      EPFORGE_UNROLL
      for (int n = 0; n < 16; ++n) sums[i].at[n % 4] += row.at[n / 4] * columns[n % 4].at[n / 4];
    }
  }
}

}  // namespace epforge::cuda
