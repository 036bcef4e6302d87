#include <algorithm>
#include <numeric>

#include "aclnnop/aclnn_arange.h"
#include "aclnnop/aclnn_cumsum.h"
#include "aclnnop/aclnn_sort.h"
#include "core/elementwise.h"

namespace cann_emulator {
namespace {

// The same memory, with `axis` as the last.
Tensor AsLines(const Tensor& tensor, int64_t axis) {
  Shape order(tensor.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[axis], order.back());
  return tensor.Permuted(order);
}

template <typename T>
void SortLines(const Tensor& x, bool stable, bool descending, aclDataType compared_as,
               const Tensor& values, const Tensor& indices) {
  std::vector<T> given = Read<T>(x);
  if (compared_as != x.type) RoundTo(compared_as, given);
  const int64_t length = x.shape.back();
  std::vector<int64_t> order(given.size());
  std::vector<T> sorted(given.size());
  for (size_t start = 0; start < given.size(); start += length) {
    const auto first = order.begin() + start;
    std::iota(first, first + length, 0);
    // So that a caller who needs the order of ties finds out.
    if (!stable) std::reverse(first, first + length);
    std::stable_sort(first, first + length, [&](int64_t i, int64_t j) {
      const T low = given[start + (descending ? j : i)];
      const T high = given[start + (descending ? i : j)];
      return low < high || (high != high && low == low);
    });
    for (int64_t i = 0; i < length; ++i) sorted[start + i] = given[start + first[i]];
  }
  Write(sorted, values);
  Write(order, indices);
}

void PlanSort(Plan& plan, const aclTensor* self, bool stable, int64_t dim, bool descending,
              aclTensor* values_out, aclTensor* indices_out) {
  const Tensor x = plan.Input(self, "self", kNumbers & ~Only(ACL_DOUBLE), {1, 8});
  const int64_t axis = CheckAxis(dim, x.rank());
  const Tensor values = plan.OutputLike(values_out, x, x.shape);
  const Tensor indices = plan.Output(indices_out, "indicesOut", Only(ACL_INT64), x.shape);
  const aclDataType compared_as =
      x.type == ACL_FLOAT && plan.chip.IsIn(k910) ? ACL_FLOAT16 : x.type;
  plan.kernel = [=](const Operands& at) {
    (IsReal(x.type) ? SortLines<double>
                    : SortLines<int64_t>)(AsLines(at(x), axis), stable, descending, compared_as,
                                          AsLines(at(values), axis), AsLines(at(indices), axis));
  };
}

template <typename T>
void SumLines(const Tensor& x, bool exclusive, bool reverse, const Tensor& y) {
  std::vector<T> values = Read<T>(x);
  if (reverse) std::reverse(values.begin(), values.end());
  T sum = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const T before = i % x.shape.back() == 0 ? 0 : sum;
    if constexpr (std::is_integral_v<T>) {
      sum = WrappingAdd(before, values[i]);
    } else {
      sum = before + values[i];
    }
    values[i] = exclusive ? before : sum;
  }
  if (reverse) std::reverse(values.begin(), values.end());
  Write(values, y);
}

void PlanCumsum(Plan& plan, const aclTensor* self, int64_t dim, bool exclusive, bool reverse,
                aclTensor* out) {
  const Tensor x = plan.Input(self, "self", kNumbers, {1, 8});
  const int64_t axis = CheckAxis(dim, x.rank());
  const Tensor y = plan.OutputLike(out, x, x.shape);
  plan.kernel = [=](const Operands& at) {
    (IsReal(x.type) ? SumLines<double> : SumLines<int64_t>)(AsLines(at(x), axis), exclusive,
                                                            reverse, AsLines(at(y), axis));
  };
}

void PlanRange(Plan& plan, const aclScalar* start, const aclScalar* end, const aclScalar* step,
               aclTensor* out) {
  const int64_t first = plan.ScalarFor(start, "start", ACL_INT64).integer;
  const int64_t limit = plan.ScalarFor(end, "end", ACL_INT64).integer;
  const int64_t stride = plan.ScalarFor(step, "step", ACL_INT64).integer;
  Require(first >= 0 && first < limit && stride > 0, "the range must rise, from 0 or more");
  const Tensor y = plan.Output(out, "out", kIndices, {(limit - first - 1) / stride + 1});
  plan.kernel = [=](const Operands& at) {
    std::vector<int64_t> numbers(y.size());
    for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = first + i * stride;
    Write(numbers, at(y));
  };
}

}  // namespace

DEFINE_OPERATOR(Arange, PlanRange(plan, start, end, step, out), (start, end, step, out),
                const aclScalar* start, const aclScalar* end, const aclScalar* step, aclTensor* out)

DEFINE_OPERATOR(Sort, PlanSort(plan, self, stable, dim, descending, values, indices),
                (self, stable, dim, descending, values, indices), const aclTensor* self,
                bool stable, int64_t dim, bool descending, aclTensor* values, aclTensor* indices)
DEFINE_OPERATOR(CumsumV2, PlanCumsum(plan, self, dim, exclusive, reverse, out),
                (self, dim, exclusive, reverse, out), const aclTensor* self, int64_t dim,
                bool exclusive, bool reverse, aclTensor* out)

}  // namespace cann_emulator
