// Normalisations and Softmax.

#include "import/registry.h"

namespace epforge {
namespace {

float Epsilon(const Builder& b) { return b.node().Float("epsilon", 1e-5f); }

void CheckPerChannel(const Graph& graph, ValueId x, ValueId operand) {
  const Shape& shape = graph.ShapeOf(x);
  const Shape channels{shape.size() > 1 ? shape[1] : 1};
  if (shape.empty() || graph.ShapeOf(operand) != channels) {
    Fail("the shape ", graph.ShapeOf(operand), " does not fit the channels of ", shape);
  }
}

void ImportBatchNormalization(Builder& b) {
  const Node& node = b.node();
  if (node.Int("training_mode", 0) || node.outputs.size() > 1) Refuse("it is in training mode");
  if (!node.Int("spatial", 1)) Refuse("spatial=0 is not implemented");
  const DataType type = b.InputType(0);
  // Statistics that are wider than the input must not lose their precision.
  DataType working = type;
  for (size_t i = 1; i < 5; ++i) {
    if (SizeOf(b.InputType(i)) > SizeOf(working)) working = b.InputType(i);
  }
  std::vector<ValueId> inputs;
  for (size_t i = 0; i < 5; ++i) inputs.push_back(b.Cast(b.Input(i), working));
  const auto resolve = [](const Graph& graph, Op& op) {
    for (size_t i = 1; i < 5; ++i) CheckPerChannel(graph, op.inputs[0], op.inputs[i]);
    return graph.ShapeOf(op.inputs[0]);
  };
  b.SetOutput(b.Cast(b.Emit(b.kind(), inputs, resolve, Normalization{1, Epsilon(b)}), type));
}

// Without scale and bias: fusion adds them wherever their shapes suit the kernel.
ValueId Standardize(Builder& b, ValueId x, int64_t axis) {
  const auto resolve = [axis](const Graph& graph, Op& op) {
    const Shape& shape = graph.ShapeOf(op.inputs[0]);
    op.As<Normalization>().axis = NormalizeAxis(axis, shape.size());
    return shape;
  };
  return b.Emit(OpKind::kLayerNorm, {x}, resolve, Normalization{0, Epsilon(b)});
}

void ImportLayerNormalization(Builder& b) {
  // In ORT's own form of the operator, from before opset 17, the scale gives the result's type.
  const DataType type = b.InputType(1);
  const ValueId x = SizeOf(type) > SizeOf(b.InputType(0)) ? b.Cast(b.Input(0), type) : b.Input(0);
  ValueId result = b.Cast(Standardize(b, x, b.node().Int("axis", -1)), type);
  result = b.Elementwise(OpKind::kMul, {result, b.Input(1)});
  if (b.node().HasInput(2)) result = b.Elementwise(OpKind::kAdd, {result, b.Input(2)});
  b.SetOutput(result);
}

void ImportInstanceNormalization(Builder& b) {
  const auto per_channel = [&b, x = b.Input(0)](ValueId operand) {
    return b.Reshape(b.Widened(operand), [x, operand](const Graph& graph) {
      CheckPerChannel(graph, x, operand);
      Shape shape(graph.ShapeOf(x).size() - 1, 1);
      shape[0] = graph.CountOf(operand);
      return shape;
    });
  };
  ValueId result = Standardize(b, b.Widened(b.Input(0)), 2);
  result = b.Elementwise(OpKind::kMul, {result, per_channel(b.Input(1))});
  result = b.Elementwise(OpKind::kAdd, {result, per_channel(b.Input(2))});
  b.SetOutput(b.Cast(result, b.InputType(0)));
}

ValueId SoftmaxAlong(Builder& b, ValueId x, int64_t axis) {
  return b.Emit(b.kind(), {x}, [x, axis](const Graph& graph, Op& op) {
    op.attributes = Axis{NormalizeAxis(axis, graph.ShapeOf(x).size())};
    return graph.ShapeOf(x);
  });
}

void ImportSoftmax(Builder& b) {
  const ValueId x = b.Input(0);
  if (b.node().version >= 13) return b.SetOutput(SoftmaxAlong(b, x, b.node().Int("axis", -1)));
  // Older opsets normalise over all axes from `axis` on.
  const ValueId rows = b.Reshape(x, [x, axis = b.node().Int("axis", 1)](const Graph& graph) {
    return Flattened(graph.ShapeOf(x), NormalizeAxis(axis, graph.ShapeOf(x).size()));
  });
  const auto original = [x](const Graph& graph) { return graph.ShapeOf(x); };
  b.SetOutput(b.Reshape(SoftmaxAlong(b, rows, 1), original));
}

constexpr Importer kImporters[] = {
    {"BatchNormalization", OpKind::kBatchNorm, ImportBatchNormalization},
    {"InstanceNormalization", OpKind::kLayerNorm, ImportInstanceNormalization},
    {"LayerNormalization", OpKind::kLayerNorm, ImportLayerNormalization},
    {"LogSoftmax", OpKind::kLogSoftmax, ImportSoftmax},
    {"Softmax", OpKind::kSoftmax, ImportSoftmax},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
