// Conversions between real numbers and integers.

#include <algorithm>

#include "graph/view.h"
#include "ops/registry.h"
#include "ops/shaped.h"

namespace epforge {
namespace {

// The axis counts only where there are several scales or zero points.
Shape InferConversion(const Graph& graph, Op& op) {
  const Shape& shape = graph.ShapeOf(op.inputs[0]);
  const int64_t given = op.As<Axis>().axis;
  op.attributes = Axis{};
  for (ValueId operand : {op.inputs[1], op.inputs[2]}) {
    if (graph.CountOf(operand) == 1) continue;
    const int64_t axis = NormalizeAxis(given, shape.size());
    if (!IsPerIndex(graph, operand, shape[axis])) {
      Fail("the shape ", graph.ShapeOf(operand), " does not fit axis ", axis, " of ", shape);
    }
    op.attributes = Axis{axis};
  }
  return shape;
}

// The scales or the zero points, as floats that broadcast along the axis.
ValueId AlongAxis(Emitter& e, const Op& op, size_t input) {
  const ValueId given = op.inputs[input];
  if (const std::optional<Number> scalar = e.graph().ScalarOf(given)) {
    return e.Scalar(DataType::kFloat, *scalar);
  }
  const int64_t count = e.graph().CountOf(given);
  Shape shape(count == 1 ? 0 : ExtentsOf(e, op.output).size() - op.As<Axis>().axis, 1);
  if (count != 1) shape[0] = count;
  return Viewed(e, e.Cast(given, DataType::kFloat), shape);
}

bool HasZeroPoint(const Emitter& e, const Op& op) { return e.graph().ScalarOf(op.inputs[2]) != 0; }

void DecomposeQuantize(Emitter& e, const Op& op) {
  const DataType type = e.graph().TypeOf(op.output);
  const ValueId scaled = e.Emit(OpKind::kDiv, {op.inputs[0], AlongAxis(e, op, 1)});
  ValueId steps = e.Emit(OpKind::kRound, {scaled});
  if (HasZeroPoint(e, op)) steps = e.Add(steps, AlongAxis(e, op, 2));
  steps = e.Emit(OpKind::kClip, {steps}, Bounds{Lowest(type), Highest(type)});
  e.Assign(e.Cast(steps, type), op.output);
}

void DecomposeDequantize(Emitter& e, const Op& op) {
  ValueId steps = e.Cast(op.inputs[0], DataType::kFloat);
  if (HasZeroPoint(e, op)) steps = e.Sub(steps, AlongAxis(e, op, 2));
  e.Assign(e.Mul(steps, AlongAxis(e, op, 1)), op.output);
}

// This is for whole weights, so it reads their elements directly.
void EvaluateDequantize(const Graph& graph, const Op& op, size_t, HostTensor& result) {
  const HostTensor& stored = graph.HostOf(op.inputs[0]);
  const HostTensor& scales = graph.HostOf(op.inputs[1]);
  const HostTensor& zero_points = graph.HostOf(op.inputs[2]);
  const int64_t channels = std::max(scales.count(), zero_points.count());
  const int64_t run =
      channels == 1 ? result.count() : AroundAxis(result.shape(), op.As<Axis>().axis)[2];
  std::vector<std::pair<float, float>> parameters;
  for (int64_t i = 0; i < channels; ++i) {
    parameters.emplace_back(scales.Get(i % scales.count()),
                            zero_points.Get(i % zero_points.count()));
  }
  const auto convert = [&](auto zero) {
    const auto* x = reinterpret_cast<const decltype(zero)*>(stored.bytes().data());
    auto* y = static_cast<float*>(result.data());
    for (int64_t start = 0; start < result.count();) {
      for (const auto& [scale, zero_point] : parameters) {
        for (const int64_t end = start + run; start < end; ++start) {
          y[start] = (x[start] - zero_point) * scale;
        }
      }
    }
  };
  if (stored.type() == DataType::kInt8) return convert(int8_t{});
  if (stored.type() == DataType::kUint8) return convert(uint8_t{});
  stored.type() == DataType::kInt16 ? convert(int16_t{}) : convert(int32_t{});
}

// The least or the greatest of the input's elements and 0.
ValueId EndOfRange(Emitter& e, const Op& op, bool greatest) {
  const ValueId end = e.Emit(greatest ? OpKind::kReduceMax : OpKind::kReduceMin, {op.inputs[0]},
                             Reduction{/*drops_axes=*/true});
  return e.WithScalar(greatest ? OpKind::kMax : OpKind::kMin, end, 0);
}

ValueId DynamicScale(Emitter& e, const Op& op, ValueId least) {
  const ValueId span = e.Sub(EndOfRange(e, op, true), least);
  const ValueId is_flat = e.WithScalar(OpKind::kEqual, span, 0);
  return e.Where(is_flat, e.Like(span, 1), e.WithScalar(OpKind::kDiv, span, UINT8_MAX));
}

void DecomposeDynamicScale(Emitter& e, const Op& op) {
  e.Assign(DynamicScale(e, op, EndOfRange(e, op, false)), op.output);
}

void DecomposeDynamicZeroPoint(Emitter& e, const Op& op) {
  const ValueId least = EndOfRange(e, op, false);
  const ValueId steps = e.Emit(OpKind::kDiv, {least, DynamicScale(e, op, least)});
  const ValueId zero = e.Emit(OpKind::kClip, {e.Emit(OpKind::kNeg, {steps})}, Bounds{0, UINT8_MAX});
  e.Assign(e.Cast(e.Emit(OpKind::kRound, {zero}), DataType::kUint8), op.output);
}

Shape InferScalar(const Graph&, Op&) { return {}; }

template <int kOfNothing>
void SimplifyParameter(Emitter& e, Op& op) {
  if (HasEmptyOperand(e.graph(), op)) BecomeFill(e, op, kOfNothing);
}

constexpr Kind Conversion(OpKind kind) {
  return Kind(kind, InferConversion).Inputs(3).Reordered(Layout::kFirstInput, ReorderAxis);
}

constexpr Kind kKinds[] = {
    Conversion(OpKind::kDequantize).InParts(DecomposeDequantize).Evaluated(EvaluateDequantize),
    Conversion(OpKind::kQuantize).InParts(DecomposeQuantize),
    Kind(OpKind::kDynamicScale, InferScalar)
        .Simplified(SimplifyParameter<1>)
        .Decomposed(DecomposeDynamicScale),
    Kind(OpKind::kDynamicZeroPoint, InferScalar)
        .Simplified(SimplifyParameter<0>)
        .Decomposed(DecomposeDynamicZeroPoint),
};
const KindRegistration kRegistration(kKinds);

}  // namespace
}  // namespace epforge
