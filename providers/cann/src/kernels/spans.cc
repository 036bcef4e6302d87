#include "kernels/spans.h"

#include <algorithm>

#include "kernels/copying.h"

namespace epforge::cann {
namespace {

constexpr Scalar Whole(int64_t number) { return {DataType::kInt64, static_cast<Number>(number)}; }

Tensor Column(const Launcher& l, int64_t column, size_t rank) {
  const Tensor spans = l.In(l.op.inputs.size() - 1);
  View view{Shape(rank, 1), Shape(rank, 1), column};
  view.shape[0] = spans.shape[0];
  view.strides[0] = spans.shape[0] > 1 ? 2 : 1;
  return spans.Through(view);
}

Tensor AreBeforeEnd(Launcher& l, const Tensor& places) {
  const Tensor flags = l.Temporary(DataType::kBool, {l.In(0).shape[0], 1, 1, places.shape[0]});
  l.Call(ACLNN(GtTensor), Column(l, 1, 4), places, flags);
  return flags;
}

// Narrows `flags` to the rows in the windows of the queries at `own`.
void KeepRecent(Launcher& l, const Tensor& flags, const Tensor& own, Rows rows) {
  const int64_t window = WindowOf(l);
  if (window == 0) return;
  const Tensor are_recent = l.Temporary(DataType::kBool, flags.shape);
  l.Call(ACLNN(GtTensor), Counting(l, {rows.first + window, rows.end + window}), own, are_recent);
  l.Call(ACLNN(LogicalAnd), flags, are_recent, flags);
}

}  // namespace

Rows EndingRows(const Launcher& l) {
  const std::vector<Span>& spans = l.occasion.spans;
  const auto [shortest, longest] =
      std::minmax_element(spans.begin(), spans.end(), [](Span a, Span b) { return a.end < b.end; });
  const int64_t capacity = l.In(1).shape[2];
  const int64_t end = std::min(BucketOf(longest->end), capacity);
  if (l.occasion.is_for_capture && spans.size() > 1) return {0, end};
  if (!l.occasion.is_for_capture && shortest->end == capacity) return {end, end};
  const int64_t bucket = BucketOf(shortest->end);
  int64_t first = bucket;
  while (first > 0 && BucketOf(first) == bucket) first -= BucketOf(1);
  return {first, end};
}

int64_t WindowOf(const Launcher& l) {
  const int64_t window = l.op.As<Causality>().window;
  return window < std::max(EndingRows(l).end, l.In(0).shape[2]) ? window : 0;
}

Tensor RowsOf(const Tensor& cache, Rows rows) {
  Shape extents = cache.Layout().shape;
  extents[2] = rows.Count();
  return Crop(cache, {0, 0, rows.first, 0}, extents);
}

Tensor Counting(Launcher& l, Rows rows, int64_t step) {
  const bool is_narrow = !l.chip.limits().has_int64_range && rows.end <= INT32_MAX;
  const Tensor numbers =
      l.Temporary(is_narrow ? DataType::kInt32 : DataType::kInt64, {rows.Count() / step});
  l.Call(ACLNN(Arange), Whole(rows.first), Whole(rows.end), Whole(step), numbers);
  return Packed(l, numbers, DataType::kInt64);
}

Tensor Starts(const Launcher& l, size_t rank) { return Column(l, 0, rank); }

Tensor AreLive(Launcher& l, Rows rows) {
  const Tensor flags = AreBeforeEnd(l, Counting(l, rows));
  KeepRecent(l, flags, Starts(l, 4), rows);
  return flags.As({flags.shape[0], 1, rows.Count(), 1});
}

Tensor AreSeen(Launcher& l, Rows queries, Rows rows) {
  const int64_t batch = l.In(0).shape[0];
  const Shape shape{batch, 1, queries.Count(), rows.Count()};
  // A single query is the last of its sequence's tokens.
  if (l.In(0).shape[2] == 1) return AreLive(l, rows).As(shape);
  const Tensor own = l.Temporary(DataType::kInt64, {batch, 1, queries.Count(), 1});
  l.Call(ACLNN(Add), Starts(l, 4), Counting(l, queries).As({queries.Count(), 1}), Whole(1), own);
  const Tensor places = Counting(l, rows);
  const Tensor flags = l.Temporary(DataType::kBool, shape);
  l.Call(ACLNN(GeTensor), own, places, flags);
  l.Call(ACLNN(LogicalAnd), flags, AreBeforeEnd(l, places), flags);
  KeepRecent(l, flags, own, rows);
  return flags;
}

void KeepLive(Launcher& l, const Tensor& are_live, const Tensor& from, const Tensor& to) {
  // Zero has the same bits in every type.
  Tensor zero = l.Constant(0);
  zero.type = from.type;
  l.Call(ACLNN(SWhere), are_live, from, zero, to);
}

}  // namespace epforge::cann
