// Normalisations and Softmax.

#include <algorithm>

#include "ops/registry.h"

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

constexpr Kind kKinds[] = {
    Kind(OpKind::kBatchNorm, InferBatchNorm)
        .Inputs(5)
        .Reordered(Layout::kFirstInput, ReorderBatchNorm),
    Kind(OpKind::kLayerNorm, InferAlongAxis<Normalization>).Inputs(1, 3),
    Kind(OpKind::kLogSoftmax, InferAlongAxis<Axis>).Reordered(Layout::kFirstInput, ReorderAxis),
    Kind(OpKind::kSoftmax, InferAlongAxis<Axis>).Reordered(Layout::kFirstInput, ReorderAxis),
};
const KindRegistration kRegistration(kKinds);

}  // namespace
}  // namespace epforge
