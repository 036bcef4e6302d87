// Normalisations and Softmax.

#include "ops/normalization.h"

#include <algorithm>

#include "ops/registry.h"
#include "ops/shaped.h"

namespace epforge {
namespace {

Shape InferBatchNorm(const Graph& graph, Op& op) {
  const Shape& shape = graph.ShapeOf(op.inputs[0]);
  for (size_t i = 1; i < op.inputs.size(); ++i) CheckPerChannel(graph.ShapeOf(op.inputs[i]), shape);
  return shape;
}

bool ReorderBatchNorm(const Graph&, Op& op, const Shape& order) {
  int64_t& axis = op.As<Normalization>().axis;
  axis = std::find(order.begin(), order.end(), axis) - order.begin();
  return true;
}

template <class Form>
Shape InferAlongAxis(const Graph& graph, Op& op) {
  const Shape& shape = graph.ShapeOf(op.inputs[0]);
  op.As<Form>().axis = NormalizeAxis(op.As<Form>().axis, shape.size());
  return shape;
}

Shape InferRmsNorm(const Graph& graph, Op& op) {
  const Shape& shape = graph.ShapeOf(op.inputs[0]);
  if (shape.empty() || graph.CountOf(op.inputs[1]) != shape.back()) {
    Fail("a scale of the shape ", graph.ShapeOf(op.inputs[1]), " does not fit the shape ", shape);
  }
  if (op.inputs.size() > 2 && Broadcast(graph.ShapeOf(op.inputs[2]), shape) != shape) {
    Fail("the shape ", graph.ShapeOf(op.inputs[2]), " does not broadcast to ", shape);
  }
  op.As<Normalization>().axis = shape.size() - 1;
  return shape;
}

Shape InferSum(const Graph& graph, const Op& op, size_t) { return graph.ShapeOf(op.inputs[0]); }

void SimplifyRmsNorm(Emitter& e, Op& op) {
  if (op.inputs.size() > 2) op.inputs[2] = Expanded(e, op.inputs[2], ExtentsOf(e, op.output));
}

void DecomposeRmsNorm(Emitter& e, const Op& op) {
  const DataType type = e.graph().TypeOf(op.output);
  ValueId x = e.Widened(op.inputs[0]);
  if (op.inputs.size() > 2) {
    x = e.Add(x, e.Widened(op.inputs[2]));
    // A view, since the sum is used again.
    e.Assign(e.Cast(e.Emit(OpKind::kReshape, {x}), type), op.Output(1));
  }
  e.Assign(e.Cast(ByRootMeanSquare(e, x, op.inputs[1], op.As<Normalization>()), type), op.output);
}

constexpr Kind kKinds[] = {
    Kind(OpKind::kBatchNorm, InferBatchNorm)
        .Inputs(5)
        .Reordered(Layout::kFirstInput, ReorderBatchNorm),
    Kind(OpKind::kLayerNorm, InferAlongAxis<Normalization>).Inputs(1, 3),
    Kind(OpKind::kLogSoftmax, InferAlongAxis<Axis>).Reordered(Layout::kFirstInput, ReorderAxis),
    Kind(OpKind::kRmsNorm, InferRmsNorm)
        .Inputs(2, 3)
        .FurtherOutputs(InferSum)
        .Simplified(SimplifyRmsNorm)
        .Decomposed(DecomposeRmsNorm),
    Kind(OpKind::kSoftmax, InferAlongAxis<Axis>).Reordered(Layout::kFirstInput, ReorderAxis),
    Kind(OpKind::kSumNorm, InferAlongAxis<Summing>).Inputs(2, 5).FurtherOutputs(InferSum),
};
const KindRegistration kRegistration(kKinds);

}  // namespace

ValueId ByRootMeanSquare(Emitter& e, ValueId x, ValueId scale, Normalization form) {
  x = e.Widened(x);
  const ValueId mean = e.Emit(OpKind::kReduceMean, {e.Mul(x, x)}, Reduction{false, form.axis});
  const ValueId root = e.Emit(OpKind::kSqrt, {e.WithScalar(OpKind::kAdd, mean, form.epsilon)});
  const ValueId normalized = e.Emit(OpKind::kDiv, {x, root});
  return e.Mul(normalized, e.Cast(scale, e.graph().TypeOf(x)));
}

}  // namespace epforge
