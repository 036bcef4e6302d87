// Matrix products, and attention, which is two of them.

#include <cmath>

#include "kernels/contraction.h"
#include "kernels/registry.h"
#include "ops/attention.h"

namespace epforge::cann {
namespace {

constexpr size_t kMaxBatchAxes = 4;

Shape BatchOf(const Shape& matrices) { return Shape(matrices.begin(), matrices.end() - 2); }

Shape WithBatch(Shape batch, const Shape& matrices) {
  batch.insert(batch.end(), matrices.end() - 2, matrices.end());
  return batch;
}

// Joins the batch axes that broadcast alike.
void JoinBatchAxes(Tensor& left, Tensor& right) {
  const Shape batch = Broadcast(BatchOf(left.shape), BatchOf(right.shape));
  std::vector<View> views{View::Broadcasting(BatchOf(left.shape), batch),
                          View::Broadcasting(BatchOf(right.shape), batch)};
  Coalesce(views);
  left.shape = WithBatch(views[0].SourceShape(), left.shape);
  right.shape = WithBatch(views[1].SourceShape(), right.shape);
}

void Multiply(Launcher& l, Tensor left, Tensor right, const Tensor& result) {
  left.shape = WithRank(left.shape, 2);
  if (right.shape.size() == 1) right.shape.push_back(1);
  if (right.shape.size() == 2) {
    // With one matrix on the right, the whole batch is a single product.
    left.shape = {ElementCount(left.shape) / left.shape.back(), left.shape.back()};
  } else {
    JoinBatchAxes(left, right);
  }
  const Shape batch = Broadcast(BatchOf(left.shape), BatchOf(right.shape));
  Shape shape = WithBatch(batch, left.shape);
  shape.back() = right.shape.back();
  const Tensor out = result.As(shape);
  if (l.chip.FeedingFor(out.type) == Feeding::kAsTheyAre && batch.size() <= kMaxBatchAxes) {
    return l.Call(ACLNN(Matmul), left, right, out, l.chip.MathFor(out.type));
  }
  const auto repeated = [&](const Tensor& matrices) {
    return matrices.Through(View::Broadcasting(matrices.shape, WithBatch(batch, matrices.shape)));
  };
  Contract(l, {repeated(left), repeated(right), out, batch.size()});
}

void LaunchMatMul(Launcher& l) { Multiply(l, l.In(0), l.In(1), l.Out()); }

// Turns the scores into weights. CANN's elementwise operators may write over an input.
Tensor Weigh(Launcher& l, const Tensor& scores) {
  const Attending& form = l.op.As<Attending>();
  const auto operand = [&](size_t input) {
    return l.In(input).As(WithRank(l.In(input).shape, scores.shape.size()));
  };
  const auto add_bias = [&] { l.Call(ACLNN(Add), scores, operand(3), Real(1), scores); };
  if (form.has_bias && !form.adds_last) add_bias();
  if (form.has_mask) {
    const Tensor fill = l.Constant(form.fill, scores.type);
    l.Call(ACLNN(SWhere), operand(l.op.inputs.size() - 1), form.hides_where_true ? fill : scores,
           form.hides_where_true ? scores : fill, scores);
  }
  if (form.has_bias && form.adds_last) add_bias();
  const Shape rows{ElementCount(scores.shape) / scores.shape.back(), scores.shape.back()};
  const Tensor weights = l.Temporary(scores.type, rows);
  l.Call(ACLNN(Softmax), scores.As(rows), int64_t{1}, weights);
  if (form.zeroes_nan) {
    const Tensor is_number = l.Temporary(DataType::kBool, rows);
    l.Call(ACLNN(EqTensor), weights, weights, is_number);
    l.Call(ACLNN(SWhere), is_number, weights, l.Constant(0, scores.type), weights);
  }
  return weights.As(scores.shape);
}

void LaunchAttention(Launcher& l) {
  const float scale = l.op.As<Attending>().scale;
  const AttentionSizes sizes(l.graph, l.op);
  // Heads that share their keys make one matrix.
  const auto grouped = [&](const Tensor& rows) {
    return rows.As({sizes.groups, sizes.RowsOfGroup(), rows.shape.back()});
  };
  Tensor queries = l.In(0);
  Shape shape = queries.shape;
  shape.back() = sizes.keys;
  const Tensor scores = l.Temporary(queries.type, shape);
  // A small factor comes first and a large one last, so that the product overflows no sooner.
  if (std::fabs(scale) < 1) {
    queries = l.Temporary(queries.type, queries.shape);
    l.Call(ACLNN(Mul), l.In(0), l.Constant(scale, queries.type), queries);
  }
  Tensor keys = l.In(1).As({sizes.groups, sizes.depth, sizes.keys});
  if (l.op.As<Attending>().keys_are_rows) {
    keys = keys.Through({keys.shape, {sizes.keys * sizes.depth, 1, sizes.depth}});
    keys = Packed(l, keys, keys.type);
  }
  Multiply(l, grouped(queries), keys, scores);
  if (std::fabs(scale) >= 1 && scale != 1) {
    l.Call(ACLNN(Mul), scores, l.Constant(scale, scores.type), scores);
  }
  Multiply(l, grouped(Weigh(l, scores)), l.In(2).As({sizes.groups, sizes.keys, sizes.width}),
           l.Out());
}

// Two scales that were apart may not fit float16 as one.
void CheckAttention(const Graph& graph, const Op& op, const Chip&) {
  const float size = std::fabs(op.As<Attending>().scale);
  if (graph.TypeOf(op.output) == DataType::kFloat16 && (size < 0x1p-14f || size > 0x1p15f)) {
    Refuse(Cause::kAttribute, "its scale is out of float16's range");
  }
}

// CANN recognises these strides, and moves no data for them.
Tensor Oriented(const Tensor& matrix, bool transposed) {
  if (!transposed) return matrix;
  return matrix.Through({{matrix.shape[1], matrix.shape[0]}, {1, matrix.shape[1]}});
}

// CANN's own operator rounds a float16 product before it does anything but add a bias, and takes
// a factor below 1e-7 for 0.
bool AddmmIsRight(const GemmForm& form, const Tensor& addend, const Tensor& out) {
  const bool is_bias = WithRank(addend.shape, 2) == Shape{1, out.shape[1]};
  return form.alpha == 1 && form.beta == 1 && (is_bias || out.type == DataType::kFloat);
}

void LaunchGemm(Launcher& l) {
  const GemmForm& form = l.op.As<GemmForm>();
  const Tensor left = Oriented(l.In(0), form.transpose_a);
  const Tensor right = Oriented(l.In(1), form.transpose_b);
  const Tensor out = l.Out();
  std::optional<Tensor> addend = form.beta == 0 ? std::nullopt : l.OptionalIn(2);
  if (l.chip.FeedingFor(out.type) == Feeding::kAsTheyAre) {
    const CubeMath math = l.chip.MathFor(out.type);
    if (!addend && form.alpha == 1) return l.Call(ACLNN(Matmul), left, right, out, math);
    if (addend && AddmmIsRight(form, *addend, out)) {
      return l.Call(ACLNN(Addmm), addend->As(WithRank(addend->shape, 1)), left, right, Real(1),
                    Real(1), out, math);
    }
  }
  Contraction product{left, right, out};
  product.alpha = form.alpha;
  product.beta = form.beta;
  if (addend) product.addend = addend->Through(View::Broadcasting(addend->shape, out.shape));
  Contract(l, product);
}

const KernelRegistration kRegistration{
    {OpKind::kAttention, kFloats, ContractionNeeds({"Softmax", "EqTensor"}), LaunchAttention,
     CheckAttention},
    {OpKind::kGemm, {kFloats, DataType::kBfloat16}, ContractionNeeds({"Addmm"}), LaunchGemm},
    {OpKind::kMatMul, {kFloats, DataType::kBfloat16}, ContractionNeeds({}), LaunchMatMul},
};

}  // namespace
}  // namespace epforge::cann
