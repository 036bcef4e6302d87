#include <type_traits>

#include "aclnnop/aclnn_amax.h"
#include "aclnnop/aclnn_amin.h"
#include "aclnnop/aclnn_argmax.h"
#include "aclnnop/aclnn_argmin.h"
#include "aclnnop/aclnn_mean.h"
#include "aclnnop/aclnn_reduce_sum.h"
#include "core/elementwise.h"

namespace cann_emulator {
namespace {

enum class Fold { kSum, kMean, kMax, kMin, kArgMax, kArgMin };

struct Reduction {
  Fold fold;
  // The kept axes, then the reduced ones.
  Shape order;
  // How many elements go into each of the result's.
  int64_t length = 1;
  Shape shape;
};

// No axes means all of them.
Reduction SizeReduction(Fold fold, const Tensor& x, const Shape& axes, bool keep_dims) {
  uint32_t reduced = axes.empty() ? ~0u : 0;
  for (int64_t axis : CheckAxes(axes, x.rank())) reduced |= 1u << axis;
  Reduction reduction{fold, {}, 1, {}};
  Shape last;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const bool is_reduced = (reduced >> axis & 1) != 0;
    (is_reduced ? last : reduction.order).push_back(axis);
    if (is_reduced) reduction.length *= x.shape[axis];
    if (!is_reduced || keep_dims) reduction.shape.push_back(is_reduced ? 1 : x.shape[axis]);
  }
  reduction.order.insert(reduction.order.end(), last.begin(), last.end());
  Require(reduction.length != 0 || fold == Fold::kSum || fold == Fold::kMean,
          "a reduced axis is empty");
  return reduction;
}

template <typename T>
T Total(const T* row, int64_t length, bool is_mean) {
  T sum = 0;
  if constexpr (std::is_integral_v<T>) {
    for (int64_t i = 0; i < length; ++i) sum = WrappingAdd(sum, row[i]);
    if (length == 0) return 0;
  } else {
    for (int64_t i = 0; i < length; ++i) sum += row[i];
  }
  return is_mean ? sum / static_cast<T>(length) : sum;
}

// The first of the extremes, among which NaN comes before any number.
template <typename T>
int64_t FindExtreme(const T* row, int64_t length, bool is_max) {
  int64_t best = 0;
  for (int64_t i = 0; i < length; ++i) {
    if (row[i] != row[i]) return i;
    if (is_max ? row[i] > row[best] : row[i] < row[best]) best = i;
  }
  return best;
}

template <typename T>
void Reduce(const Reduction& reduction, const Tensor& x, const Tensor& y) {
  const Fold fold = reduction.fold;
  const std::vector<T> values = Read<T>(x.Permuted(reduction.order));
  std::vector<T> result(y.size());
  for (size_t i = 0; i < result.size(); ++i) {
    const T* row = values.data() + i * reduction.length;
    if (fold == Fold::kSum || fold == Fold::kMean) {
      result[i] = Total(row, reduction.length, fold == Fold::kMean);
    } else {
      const int64_t best =
          FindExtreme(row, reduction.length, fold == Fold::kMax || fold == Fold::kArgMax);
      result[i] = fold == Fold::kMax || fold == Fold::kMin ? row[best] : static_cast<T>(best);
    }
  }
  Write(result, y);
}

Tensor PlanReduction(Plan& plan, Fold fold, const Tensor& x, const Shape& axes, bool keep_dims,
                     aclTensor* out, Types out_types) {
  const Reduction reduction = SizeReduction(fold, x, axes, keep_dims);
  Tensor y = plan.Output(out, "out", out_types, reduction.shape);
  plan.kernel = [=](const Operands& at) {
    (IsReal(x.type) || IsReal(y.type) ? Reduce<double> : Reduce<int64_t>)(reduction, at(x), at(y));
  };
  return y;
}

void PlanTotal(Plan& plan, Fold fold, const aclTensor* self, const aclIntArray* dims,
               bool keep_dims, aclDataType type, aclTensor* out) {
  const Types types = fold == Fold::kSum ? kAllTypes : kNumbers;
  const Tensor x = plan.Input(self, "self", types);
  const Shape axes = plan.Integers(dims, "dim");
  Require(fold == Fold::kSum || !axes.empty() || x.rank() == 0, "the axes must be listed");
  const Tensor y = PlanReduction(plan, fold, x, axes, keep_dims, out, types);
  Require(y.type == type, "dtype must be the type of out");
  Require(CanCast(x.type, type), "self does not convert to dtype");
}

void PlanExtreme(Plan& plan, Fold fold, const aclTensor* self, const aclIntArray* dims,
                 bool keep_dims, aclTensor* out) {
  const Tensor x = plan.Input(self, "self", kAllTypes);
  PlanReduction(plan, fold, x, plan.Integers(dims, "dim"), keep_dims, out, Only(x.type));
}

void PlanArgMax(Plan& plan, const aclTensor* self, int64_t dim, bool keep_dims, aclTensor* out) {
  const Tensor x = plan.Input(self, "self", kFloats, {1, 8});
  PlanReduction(plan, Fold::kArgMax, x, {dim}, keep_dims, out, kIndices);
}

void PlanArgMin(Plan& plan, const aclTensor* self, int64_t dim, bool keep_dims, aclTensor* out) {
  const Tensor x = plan.Input(self, "self", kNumbers, {1, 8});
  Require(plan.chip.IsIn(~k310P) || IsReal(x.type) || x.rank() <= 7,
          "on this chip integers cannot have rank 8");
  const Tensor y = PlanReduction(plan, Fold::kArgMin, x, {dim}, keep_dims, out, kIndices);
  if (plan.chip.IsIn(k310B) && (y.type == ACL_INT64 || !IsReal(x.type))) {
    Decline(kKernelNotFound, "this chip has a kernel only from floats to int32");
  }
}

}  // namespace

DEFINE_OPERATOR(Mean, PlanTotal(plan, Fold::kMean, self, dims, keep, type, out),
                (self, dims, keep, type, out), const aclTensor* self, const aclIntArray* dims,
                bool keep, aclDataType type, aclTensor* out)
DEFINE_OPERATOR(ReduceSum, PlanTotal(plan, Fold::kSum, self, dims, keep, type, out),
                (self, dims, keep, type, out), const aclTensor* self, const aclIntArray* dims,
                bool keep, aclDataType type, aclTensor* out)
DEFINE_OPERATOR(Amax, PlanExtreme(plan, Fold::kMax, self, dims, keep, out), (self, dims, keep, out),
                const aclTensor* self, const aclIntArray* dims, bool keep, aclTensor* out)
DEFINE_OPERATOR(Amin, PlanExtreme(plan, Fold::kMin, self, dims, keep, out), (self, dims, keep, out),
                const aclTensor* self, const aclIntArray* dims, bool keep, aclTensor* out)
DEFINE_OPERATOR(ArgMax, PlanArgMax(plan, self, dim, keep, out), (self, dim, keep, out),
                const aclTensor* self, int64_t dim, bool keep, aclTensor* out)
DEFINE_OPERATOR(ArgMin, PlanArgMin(plan, self, dim, keep, out), (self, dim, keep, out),
                const aclTensor* self, int64_t dim, bool keep, aclTensor* out)

}  // namespace cann_emulator
