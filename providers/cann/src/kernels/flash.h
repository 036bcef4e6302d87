// CANN's fused attention. It keeps its scores in float32, and never holds all of them.
#pragma once

#include "kernels/launcher.h"
#include "ops/attention.h"

namespace epforge::cann {

// CANN's `sparseMode`: which keys a query sees.
enum class Sight : int64_t {
  // All that the mask does not hide.
  kMasked = 0,
  // Query i sees the keys up to i.
  kFromFirst = 2,
  // The last query sees all the keys, and each earlier one a key less.
  kFromLast = 3,
  // The same, within a window.
  kWindow = 4,
};

struct Flash {
  // [batch, heads, count, width], like `out`.
  Tensor queries;
  // [batch, groups, capacity, width], like `values`.
  Tensor keys;
  Tensor values;
  Tensor out;
  float scale;
  // How many rows are read: for each sequence, or one number for all.
  std::optional<Shape> lengths = {};
  // [batch, 1, count, capacity], and true hides. A hidden key may be NaN, but its value may not.
  std::optional<Tensor> mask = {};
  // A single query sees all the rows that are read, unless there is a mask.
  Sight sight = Sight::kMasked;
  int64_t window = 0;
};

bool HasFlash(const Chip& chip, DataType type);
bool FitsFlash(const Shape& queries, const Shape& keys);
// Whether `AttentionSizes` can be taken yet.
bool HasSizes(const Graph& graph, const Op& op);

// Any sight but `kMasked` needs this to have been called at load.
void KeepCausalMask(Chip& chip, const Kernels::Keep& keep);

void Attend(Launcher& l, const Flash& flash);

}  // namespace epforge::cann
