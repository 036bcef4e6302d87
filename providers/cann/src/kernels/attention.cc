// Attention under a model's own masks.

#include <cmath>

#include "kernels/contraction.h"
#include "kernels/flash.h"
#include "kernels/registry.h"

namespace epforge::cann {
namespace {

// The queries, the keys or the values.
Tensor Factor(Launcher& l, size_t input) {
  const Shape& layers = l.op.As<Attending>().layers;
  const Tensor given = l.In(input);
  if (layers.empty()) return given;
  View layer = View::Whole(Shape(given.shape.begin() + 1, given.shape.end()));
  layer.offset = layers[input] * ElementCount(layer.shape);
  return Packed(l, given.Through(layer), given.type);
}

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

// CANN's mask has a fill of its own, and it does not say what a row that is all hidden gives.
bool IsFused(const Graph& graph, const Op& op, const Chip& chip) {
  const Attending& form = op.As<Attending>();
  const AttentionSizes sizes(graph, op);
  return !form.has_bias && !form.has_mask && !form.zeroes_nan && sizes.depth == sizes.width &&
         HasFlash(chip, graph.TypeOf(op.output)) &&
         FitsFlash({sizes.groups, sizes.heads, sizes.queries, sizes.depth},
                   {sizes.groups, 1, sizes.keys, sizes.depth});
}

void LaunchAttention(Launcher& l) {
  const float scale = l.op.As<Attending>().scale;
  const AttentionSizes sizes(l.graph, l.op);
  Tensor queries = Factor(l, 0);
  const Tensor values = Factor(l, 2);
  const Tensor keys = l.op.As<Attending>().keys_are_rows
                          ? Factor(l, 1).As({sizes.groups, sizes.keys, sizes.depth}).Turned()
                          : Factor(l, 1).As({sizes.groups, sizes.depth, sizes.keys});
  if (IsFused(l.graph, l.op, l.chip)) {
    const Shape asking{sizes.groups, sizes.heads, sizes.queries, sizes.depth};
    const Shape shared{sizes.groups, 1, sizes.keys, sizes.depth};
    return Attend(l, {queries.As(asking), Packed(l, keys.Turned(), keys.type).As(shared),
                      values.As(shared), l.Out().As(asking), scale});
  }
  // Heads that share their keys make one matrix.
  const auto grouped = [&](const Tensor& rows) {
    return rows.As({sizes.groups, sizes.RowsOfGroup(), rows.shape.back()});
  };
  Shape shape = queries.shape;
  shape.back() = sizes.keys;
  const Tensor scores = l.Temporary(queries.type, shape);
  // A small factor comes first and a large one last, so that the product overflows no sooner.
  if (std::fabs(scale) < 1) {
    const Tensor scaled = l.Temporary(queries.type, queries.shape);
    l.Call(ACLNN(Muls), queries, Real(scale), scaled);
    queries = scaled;
  }
  MultiplyBatches(l, grouped(queries), keys, grouped(scores));
  if (std::fabs(scale) >= 1 && scale != 1) l.Call(ACLNN(Muls), scores, Real(scale), scores);
  MultiplyBatches(l, grouped(Weigh(l, scores)), values.As({sizes.groups, sizes.keys, sizes.width}),
                  grouped(l.Out()));
}

void CheckAttention(const Graph& graph, const Op& op, const Chip& chip) {
  // Two scales that were apart may not fit float16 as one.
  const float size = std::fabs(op.As<Attending>().scale);
  if (graph.TypeOf(op.output) == DataType::kFloat16 && (size < 0x1p-14f || size > 0x1p15f)) {
    Refuse(Cause::kAttribute, "its scale is out of float16's range");
  }
  if (HasSizes(graph, op) && AttentionSizes(graph, op).HasTooManyScores() &&
      !IsFused(graph, op, chip)) {
    Refuse(Cause::kShape, "it has too many scores to hold at once");
  }
}

const KernelRegistration kRegistration{
    {OpKind::kAttention, kFloats, ContractionNeeds({"Softmax", "EqTensor"}), LaunchAttention,
     CheckAttention},
};

}  // namespace
}  // namespace epforge::cann
