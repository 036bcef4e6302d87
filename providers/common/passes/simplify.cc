#include <algorithm>

#include "graph/view.h"
#include "passes/specialize.h"

namespace epforge {
namespace {

void BecomeView(Op& op) { op.Become(OpKind::kReshape, {op.inputs[0]}); }

void BecomeFill(Graph& graph, Op& op, Number value) {
  const ValueId scalar = graph.AddConstant(HostTensor::Of(graph.TypeOf(op.output), {}, {value}));
  op.Become(OpKind::kExpand, {scalar});
}

// Puts zeros in the place of an empty image, which leaves the bias to the kernel.
void ConvolveZeros(Graph& graph, Op& op) {
  const DataType type = graph.TypeOf(op.output);
  const bool transposed = op.kind == OpKind::kConvTranspose;
  Window& window = op.As<Window>();
  Shape image = graph.ShapeOf(op.inputs[0]);
  if (image[1] == 0) {
    image[1] = window.groups;
    Shape weight = graph.ShapeOf(op.inputs[1]);
    weight[transposed ? 0 : 1] = transposed ? window.groups : 1;
    op.inputs[1] = graph.AddConstant(HostTensor(type, weight));
  }
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    if (image[axis + 2] > 0) continue;
    image[axis + 2] = 1;
    if (transposed) {
      window.pads_end[axis] += window.strides[axis];
    } else {
      --(window.pads_end[axis] > 0 ? window.pads_end : window.pads_begin)[axis];
    }
  }
  op.inputs[0] = graph.AddConstant(HostTensor(type, image));
}

// The output is not empty, though the first input is.
void SimplifyEmptyOperand(Graph& graph, Op& op) {
  const DataType type = graph.TypeOf(op.output);
  switch (op.kind) {
    case OpKind::kDynamicScale:
      return BecomeFill(graph, op, 1);
    case OpKind::kDynamicZeroPoint:
    case OpKind::kMatMul:
    case OpKind::kMatMulInteger:
    case OpKind::kReduceMean:  // ONNX leaves it undefined, and ORT gives 0.
    case OpKind::kReduceSum:
      return BecomeFill(graph, op, 0);
    case OpKind::kReduceMax:
      return BecomeFill(graph, op, Lowest(type));
    case OpKind::kReduceMin:
      return BecomeFill(graph, op, Highest(type));
    case OpKind::kPad:
      return BecomeFill(graph, op, op.As<Padding>().value);
    case OpKind::kConv:
    case OpKind::kConvTranspose:
      return ConvolveZeros(graph, op);
    case OpKind::kGemm: {
      const Shape output = graph.ShapeOf(op.output);
      op.inputs[0] = graph.AddConstant(HostTensor(type, {output[0], 1}));
      op.inputs[1] = graph.AddConstant(HostTensor(type, {1, output[1]}));
      op.As<GemmForm>().transpose_a = op.As<GemmForm>().transpose_b = false;
      return;
    }
    default:
      Fail("its input of shape ", graph.ShapeOf(op.inputs[0]), " is empty");
  }
}

void SimplifyConcat(const Graph& graph, Op& op) {
  const auto empty = [&](ValueId id) { return graph.CountOf(id) == 0; };
  op.inputs.erase(std::remove_if(op.inputs.begin(), op.inputs.end(), empty), op.inputs.end());
  if (op.inputs.size() == 1) BecomeView(op);
}

void SimplifyGather(Graph& graph, Op& op) {
  if (!graph.values[op.inputs[1]].host) return;
  const int64_t extent = graph.ShapeOf(op.inputs[0])[op.As<Axis>().axis];
  const Shape given = graph.IntsOf(op.inputs[1]);
  Shape indices = given;
  bool in_order = graph.CountOf(op.inputs[1]) == extent;
  for (size_t i = 0; i < indices.size(); ++i) {
    indices[i] = NormalizeIndex(indices[i], extent);
    in_order = in_order && indices[i] == static_cast<int64_t>(i);
  }
  if (in_order) return BecomeView(op);
  if (indices == given) return;
  op.inputs[1] =
      graph.AddConstant(HostTensor(DataType::kInt64, graph.ShapeOf(op.inputs[1]), indices.data()));
}

bool KeepsOrder(const Graph& graph, const Op& op) {
  std::vector<View> views{View::Of(graph, op)};
  Coalesce(views);
  return views[0].strides == Shape{1};
}

}  // namespace

void Simplify(Graph& graph, Op& op) {
  if (op.kind == OpKind::kConcat) return SimplifyConcat(graph, op);
  if (graph.CountOf(op.inputs[0]) == 0) return SimplifyEmptyOperand(graph, op);
  switch (op.kind) {
    case OpKind::kGather:
      return SimplifyGather(graph, op);
    case OpKind::kTranspose:
      if (KeepsOrder(graph, op)) BecomeView(op);
      return;
    case OpKind::kSlice:
    case OpKind::kExpand:
    case OpKind::kPad:
    case OpKind::kReduceMean:
    case OpKind::kReduceSum:
    case OpKind::kReduceMax:
    case OpKind::kReduceMin:
      if (graph.CountOf(op.inputs[0]) == graph.CountOf(op.output)) BecomeView(op);
      return;
    default:
      return;
  }
}

}  // namespace epforge
