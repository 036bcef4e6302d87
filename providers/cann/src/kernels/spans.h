// Which rows of a cache count. The masks come from the device's spans, so they can be captured.
#pragma once

#include "kernels/launcher.h"

namespace epforge::cann {

// The rows, or the queries, from `first` up to `end`.
struct Rows {
  int64_t first;
  int64_t end;

  int64_t Count() const { return end - first; }
};

// Of a CausalAttention: the rows among which the sequences end. It is the same for a whole bucket
// of one sequence's lengths. All earlier rows hold tokens, and no later row does.
Rows EndingRows(const Launcher& l);
// Its window, or 0 if that hides no row in this bucket.
int64_t WindowOf(const Launcher& l);

// These rows of every matrix in a cache.
Tensor RowsOf(const Tensor& cache, Rows rows);
// As int64.
Tensor Counting(Launcher& l, Rows rows, int64_t step = 1);
// The operation's spans, as a view of `rank` axes whose first is the batch.
Tensor Starts(const Launcher& l, size_t rank);

// Whether any query of a sequence sees a row, as [batch, 1, rows, 1].
Tensor AreLive(Launcher& l, Rows rows);
// Whether each of `queries` sees a row, as [batch, 1, queries, rows].
Tensor AreSeen(Launcher& l, Rows queries, Rows rows);
// Writes `from` to `to`, with zeros in the rows that are not live. The two may be one tensor.
void KeepLive(Launcher& l, const Tensor& are_live, const Tensor& from, const Tensor& to);

}  // namespace epforge::cann
