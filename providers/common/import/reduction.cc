// Reductions, running sums, global pools, ArgMax and ArgMin.

#include <cmath>

#include "import/registry.h"

namespace epforge {
namespace {

bool DropsAxes(const Builder& b) { return !b.node().Int("keepdims", 1); }

ValueId Reduced(Builder& b, OpKind kind, ValueId x, bool drops_axes) {
  const Reduction form{drops_axes, b.node().Int("noop_with_empty_axes", 0) ? INT64_MAX : 0};
  return b.Emit(kind, {x}, form, {b.Parameter(1, "axes")});
}

ValueId Sum(Builder& b, ValueId x) { return Reduced(b, OpKind::kReduceSum, x, DropsAxes(b)); }

ValueId Operand(Builder& b) { return b.Widened(b.Input(0)); }

ValueId SumOfSquares(Builder& b) {
  const ValueId x = Operand(b);
  return Sum(b, b.Mul(x, x));
}

void ImportReduce(Builder& b) { b.SetOutput(Reduced(b, b.kind(), b.Input(0), DropsAxes(b))); }

void ImportProduct(Builder& b) {
  b.SetRounded(Reduced(b, OpKind::kReduceProd, Operand(b), DropsAxes(b)));
}

void ImportL1(Builder& b) { b.SetRounded(Sum(b, b.Emit(OpKind::kAbs, {Operand(b)}))); }

void ImportL2(Builder& b) { b.SetRounded(b.Emit(OpKind::kSqrt, {SumOfSquares(b)})); }

void ImportSumSquare(Builder& b) { b.SetRounded(SumOfSquares(b)); }

void ImportLogSum(Builder& b) { b.SetRounded(b.Emit(OpKind::kLog, {Sum(b, Operand(b))})); }

// The greatest element is taken out first, where it is finite, so that nothing overflows.
void ImportLogSumExp(Builder& b) {
  const ValueId x = Operand(b);
  const ValueId peak = Reduced(b, OpKind::kReduceMax, x, /*drops_axes=*/false);
  const ValueId is_finite =
      b.Emit(OpKind::kGreater, {b.Like(x, INFINITY), b.Emit(OpKind::kAbs, {peak})});
  const ValueId shift = b.Where(is_finite, peak, b.Like(x, 0));
  const ValueId rest = b.Emit(OpKind::kLog, {Sum(b, b.Emit(OpKind::kExp, {b.Sub(x, shift)}))});
  b.SetRounded(b.Add(rest, b.Reshape(shift, b.ShapeOf(rest))));
}

void ImportCumSum(Builder& b) {
  const Scanning form{b.node().Int("exclusive", 0) != 0, b.node().Int("reverse", 0) != 0};
  b.SetRounded(b.Emit(OpKind::kCumSum, {Operand(b)}, form, {b.Parameter(1)}));
}

void ImportGlobalPool(Builder& b) {
  b.SetOutput(b.Emit(b.kind(), {b.Input(0)}, Reduction{/*drops_axes=*/false, /*first_axis=*/2}));
}

void ImportArgExtreme(Builder& b) {
  if (b.node().Int("select_last_index", 0)) {
    Refuse(Cause::kAttribute, "select_last_index is not implemented");
  }
  const ValueId axes = b.Ints({b.node().Int("axis", 0)});
  b.SetOutput(b.EmitAs(DataType::kInt64, b.kind(), {b.Input(0)}, Reduction{DropsAxes(b)}, {axes}));
}

constexpr Importer kImporters[] = {
    {"ArgMax", OpKind::kArgMax, ImportArgExtreme},
    {"ArgMin", OpKind::kArgMin, ImportArgExtreme},
    {"CumSum", OpKind::kCumSum, ImportCumSum},
    {"GlobalAveragePool", OpKind::kReduceMean, ImportGlobalPool},
    {"GlobalMaxPool", OpKind::kReduceMax, ImportGlobalPool},
    {"ReduceL1", OpKind::kReduceSum, ImportL1, OpKind::kAbs},
    {"ReduceL2", OpKind::kSqrt, ImportL2, {OpKind::kMul, OpKind::kReduceSum}},
    {"ReduceLogSum", OpKind::kLog, ImportLogSum, OpKind::kReduceSum},
    {"ReduceLogSumExp",
     OpKind::kLog,
     ImportLogSumExp,
     {OpKind::kReduceMax, OpKind::kReduceSum, OpKind::kGreater, OpKind::kAbs, OpKind::kWhere,
      OpKind::kExp, OpKind::kSub, OpKind::kAdd}},
    {"ReduceMax", OpKind::kReduceMax, ImportReduce},
    {"ReduceMean", OpKind::kReduceMean, ImportReduce},
    {"ReduceMin", OpKind::kReduceMin, ImportReduce},
    {"ReduceProd", OpKind::kMul, ImportProduct, OpKind::kReduceProd},
    {"ReduceSum", OpKind::kReduceSum, ImportReduce},
    {"ReduceSumSquare", OpKind::kReduceSum, ImportSumSquare, OpKind::kMul},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
