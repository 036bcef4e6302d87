// ByteMatMul takes signed bytes and no zero points, so those are accounted for afterwards:
//   (a - za)(b - zb) = a b - za sum(b) - zb sum(a - za), where the sums go along the depth.

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "ops/emitter.h"
#include "passes/decompose.h"

namespace epforge {
namespace {

// Up to this depth, no sum of products of bytes overflows int32.
constexpr int64_t kMaxDepth = INT32_MAX / (UINT8_MAX * UINT8_MAX);

struct Factor {
  ValueId bytes;
  ValueId zero_point;
};

int OffsetOf(const Graph& graph, ValueId id) {
  return graph.TypeOf(id) == DataType::kUint8 ? 128 : 0;
}

// By way of float16, which holds every byte, and which all chips convert quickly.
ValueId Signed(Emitter& e, ValueId bytes) {
  const int offset = OffsetOf(e.graph(), bytes);
  if (offset == 0) return bytes;
  return e.Cast(e.WithScalar(OpKind::kSub, e.Cast(bytes, DataType::kFloat16), offset),
                DataType::kInt8);
}

// Whether the zero points are known to be 0 once they are signed.
bool IsCentered(const Graph& graph, ValueId zero_point) {
  const void* content = graph.ContentOf(zero_point);
  if (!content) return false;
  const auto* bytes = static_cast<const uint8_t*>(content);
  const int64_t count = graph.CountOf(zero_point);
  return std::count(bytes, bytes + count, OffsetOf(graph, zero_point)) == count;
}

ValueId Wide(Emitter& e, ValueId bytes) { return e.Cast(bytes, DataType::kInt32); }

ValueId SumAlong(Emitter& e, ValueId value, int64_t axis) {
  return e.Emit(OpKind::kReduceSum, {value}, Reduction{}, {e.Ints({axis})});
}

// For each column of the signed right factor. Those of a weight are summed here, once.
ValueId ColumnSums(Emitter& e, ValueId right, bool transposed) {
  const Graph& graph = e.graph();
  const auto* bytes = static_cast<const uint8_t*>(graph.ContentOf(right));
  if (!bytes || graph.RankOf(right) != 2) {
    const Reduction form{/*drops_axes=*/graph.RankOf(right) == 2};
    return e.Emit(OpKind::kReduceSum, {Wide(e, Signed(e, right))}, form, {e.Ints({-2})});
  }
  const Shape shape = graph.ShapeOf(right);
  const uint8_t flip = OffsetOf(graph, right);
  std::vector<uint32_t> sums(shape[!transposed]);
  for (int64_t row = 0; row < shape[0]; ++row) {
    for (int64_t column = 0; column < shape[1]; ++column) {
      sums[transposed ? row : column] += static_cast<int8_t>(*bytes++ ^ flip);
    }
  }
  return e.Constant(HostTensor(DataType::kInt32, {shape[!transposed]}, sums.data()));
}

// `left` has one zero point. Only a weight may be `transposed`.
ValueId Multiply(Emitter& e, Factor left, Factor right, bool transposed) {
  ValueId rows = Signed(e, right.bytes);
  if (!transposed) {
    Shape order = AxesFrom(0, *e.graph().RankOf(right.bytes));
    std::swap(order[order.size() - 2], order.back());
    rows = e.Emit(OpKind::kTranspose, {rows}, Axes{order});
  }
  ValueId sums = e.EmitAs(DataType::kInt32, OpKind::kByteMatMul, {Signed(e, left.bytes), rows});
  const ValueId left_zero = e.Reshape(left.zero_point, e.Ints({}));
  if (!IsCentered(e.graph(), left.zero_point)) {
    const ValueId zero = Wide(e, Signed(e, left_zero));
    sums = e.Sub(sums, e.Mul(zero, ColumnSums(e, right.bytes, transposed)));
  }
  if (IsCentered(e.graph(), right.zero_point)) return sums;
  const ValueId zero = Wide(e, left_zero);
  const ValueId row_sums = SumAlong(e, e.Sub(Wide(e, left.bytes), zero), -1);
  return e.Sub(sums, e.Mul(Wide(e, Signed(e, right.zero_point)), row_sums));
}

bool HasOneElement(const Graph& graph, ValueId id) {
  const std::optional<Shape>& shape = graph.values[id].shape;
  return shape == Shape{} || shape == Shape{1};
}

bool ReplaceMatMulInteger(Emitter& e, const Op& op) {
  const auto rank = [&](size_t input) { return e.graph().RankOf(op.inputs[input]).value_or(0); };
  // A vector on the left would lose the axis that the corrections broadcast along.
  if (rank(1) < 2 || (rank(1) > 2 && rank(0) < 2) || !HasOneElement(e.graph(), op.inputs[2])) {
    return false;
  }
  e.Assign(Multiply(e, {op.inputs[0], op.inputs[2]}, {op.inputs[1], op.inputs[3]}, false),
           op.output);
  return true;
}

// The factor for each column of the sums, if all are ordinary floats.
std::optional<HostTensor> ScalesOf(const Graph& graph, const Op& left, const Op& right,
                                   float alpha) {
  const std::optional<Number> scale = graph.ScalarOf(left.inputs[1]);
  const void* content = graph.ContentOf(right.inputs[1]);
  if (!scale || !content || graph.RankOf(right.inputs[1]) > 1) return {};
  HostTensor scales(DataType::kFloat, graph.ShapeOf(right.inputs[1]), content);
  for (int64_t i = 0; i < scales.count(); ++i) {
    scales.Set(i, scales.Get(i) * *scale * alpha);
    if (!std::isnormal(static_cast<float>(scales.Get(i)))) return {};
  }
  return scales;
}

// `left` and `right` dequantise the factors of `op`.
bool ReplaceProduct(Emitter& e, const Op& op, const Op& left, const Op& right) {
  const Graph& graph = e.graph();
  const GemmForm form = op.kind == OpKind::kGemm ? op.As<GemmForm>() : GemmForm{};
  const ValueId weight = right.inputs[0];
  const bool is_matrix = op.kind == OpKind::kMatMul || graph.RankOf(op.inputs[0]) == 2;
  if (!is_matrix || form.transpose_a || !graph.ContentOf(weight) || graph.RankOf(weight) != 2 ||
      graph.ShapeOf(weight)[form.transpose_b] > kMaxDepth ||
      !HasOneElement(graph, left.inputs[2])) {
    return false;
  }
  const int64_t columns = !form.transpose_b;
  const int64_t axis = right.As<Axis>().axis;
  for (ValueId id : {right.inputs[1], right.inputs[2]}) {
    const bool is_per_column = (axis == columns || axis == columns - 2) &&
                               graph.values[id].shape == Shape{graph.ShapeOf(weight)[columns]};
    if (!is_per_column && !HasOneElement(graph, id)) return false;
  }
  std::optional<HostTensor> scales = ScalesOf(graph, left, right, form.alpha);
  if (!scales) return false;

  const ValueId sums =
      Multiply(e, {left.inputs[0], left.inputs[2]}, {weight, right.inputs[2]}, form.transpose_b);
  const ValueId factors = e.Constant(std::move(*scales));
  ValueId result = e.Mul(e.Cast(sums, DataType::kFloat), factors);
  if (op.inputs.size() > 2 && form.beta != 0) {
    const ValueId bias = op.inputs[2];
    result = e.Add(result, form.beta == 1 ? bias : e.WithScalar(OpKind::kMul, bias, form.beta));
  }
  e.Assign(result, op.output);
  return true;
}

bool HasByteMatMul(const Backend& backend) {
  Graph graph;
  Op op;
  const ValueId bytes = graph.AddValue(DataType::kInt8, {});
  op.Become(OpKind::kByteMatMul, {bytes, bytes});
  op.output = graph.AddValue(DataType::kInt32, {});
  return backend.Accepts(graph, op);
}

}  // namespace

void MultiplyAsIntegers(Graph& graph, const Backend& backend) {
  // By their outputs.
  std::map<ValueId, Op> conversions;
  for (Op& op : std::exchange(graph.ops, {})) {
    if (op.kind == OpKind::kDequantize && kBytes.Has(graph.TypeOf(op.inputs[0]))) {
      conversions.emplace(op.output, op);
    }
    const bool is_quantized = (op.kind == OpKind::kMatMul || op.kind == OpKind::kGemm) &&
                              conversions.count(op.inputs[0]) && conversions.count(op.inputs[1]);
    if ((is_quantized || op.kind == OpKind::kMatMulInteger) && HasByteMatMul(backend)) {
      const size_t first = graph.ops.size();
      Emitter e(graph, graph.ops, op, /*knows_shapes=*/false);
      const bool replaced = is_quantized ? ReplaceProduct(e, op, conversions.at(op.inputs[0]),
                                                          conversions.at(op.inputs[1]))
                                         : ReplaceMatMulInteger(e, op);
      if (replaced && KeepIfAccepted(graph, first, backend)) continue;
    }
    graph.ops.push_back(std::move(op));
  }
}

}  // namespace epforge
