// Conversions between real numbers and integers.

#include "ops/registry.h"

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

Shape InferScalar(const Graph&, Op&) { return {}; }

template <int kOfNothing>
void SimplifyParameter(Emitter& e, Op& op) {
  if (HasEmptyOperand(e.graph(), op)) BecomeFill(e, op, kOfNothing);
}

constexpr Kind Conversion(OpKind kind) {
  return Kind(kind, InferConversion).Inputs(3).Reordered(Layout::kFirstInput, ReorderAxis);
}

constexpr Kind kKinds[] = {
    Conversion(OpKind::kDequantize),
    Conversion(OpKind::kQuantize),
    Kind(OpKind::kDynamicScale, InferScalar).Simplified(SimplifyParameter<1>),
    Kind(OpKind::kDynamicZeroPoint, InferScalar).Simplified(SimplifyParameter<0>),
};
const KindRegistration kRegistration(kKinds);

}  // namespace
}  // namespace epforge
