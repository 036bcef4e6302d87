// Reductions, ArgMax and ArgMin.

#include "ops/registry.h"

namespace epforge {
namespace {

Shape InferReduction(const Graph& graph, Op& op) {
  const Shape& input = graph.ShapeOf(op.inputs[0]);
  const Reduction form = op.As<Reduction>();
  Shape given = graph.IntsOf(op.Parameter(0));
  for (int64_t& axis : given) axis = NormalizeAxis(axis, input.size());
  Shape axes;
  Shape output;
  for (int64_t axis : AxesFrom(0, input.size())) {
    const bool reduced = given.empty() ? axis >= form.first_axis : Contains(given, axis);
    if (reduced) axes.push_back(axis);
    if (!reduced || !form.drops_axes) output.push_back(reduced ? 1 : input[axis]);
  }
  op.attributes = Axes{axes};
  return output;
}

// Its parameter has one axis.
Shape InferArgExtreme(const Graph& graph, Op& op) {
  Shape output = InferReduction(graph, op);
  op.attributes = Axis{op.As<Axes>().axes.at(0)};
  return output;
}

template <Number kOfNothing(DataType)>
void SimplifyReduction(Emitter& e, Op& op) {
  if (!HasEmptyOperand(e.graph(), op)) return ViewIfSameCount(e, op);
  BecomeFill(e, op, kOfNothing(e.graph().TypeOf(op.output)));
}

Number Zero(DataType) { return 0; }

constexpr Kind Reducing(OpKind kind, Definition::Simplify* simplify) {
  return Kind(kind, InferReduction)
      .Simplified(simplify)
      .Reordered(Layout::kFirstInput, ReorderAxes);
}

constexpr Kind kKinds[] = {
    Kind(OpKind::kArgMax, InferArgExtreme).Reordered(Layout::kFirstInput, ReorderAxis),
    Kind(OpKind::kArgMin, InferArgExtreme).Reordered(Layout::kFirstInput, ReorderAxis),
    Reducing(OpKind::kReduceMax, SimplifyReduction<Lowest>),
    // ONNX leaves the mean of nothing undefined, and ORT gives 0.
    Reducing(OpKind::kReduceMean, SimplifyReduction<Zero>),
    Reducing(OpKind::kReduceMin, SimplifyReduction<Highest>),
    Reducing(OpKind::kReduceSum, SimplifyReduction<Zero>),
};
const KindRegistration kRegistration(kKinds);

}  // namespace
}  // namespace epforge
