// Normalisations and Softmax.

#include "import/registry.h"

namespace epforge {
namespace {

float Epsilon(const Builder& b) { return b.node().Float("epsilon", 1e-5f); }

void ImportBatchNormalization(Builder& b) {
  const Node& node = b.node();
  if (node.Int("training_mode", 0) || node.outputs.size() > 1)
    Refuse(Cause::kAttribute, "it is in training mode");
  if (!node.Int("spatial", 1)) Refuse(Cause::kAttribute, "spatial=0 is not implemented");
  const DataType type = b.InputType(0);
  // Statistics that are wider than the input must not lose their precision.
  DataType working = type;
  for (size_t i = 1; i < 5; ++i) {
    if (SizeOf(b.InputType(i)) > SizeOf(working)) working = b.InputType(i);
  }
  std::vector<ValueId> inputs;
  for (size_t i = 0; i < 5; ++i) inputs.push_back(b.Cast(b.Input(i), working));
  b.SetOutput(b.Cast(b.Emit(b.kind(), inputs, Normalization{1, Epsilon(b)}), type));
}

// Without scale and bias: fusion adds them wherever their shapes suit the kernel.
ValueId Standardize(Builder& b, ValueId x, int64_t axis) {
  return b.Emit(OpKind::kLayerNorm, {x}, Normalization{axis, Epsilon(b)});
}

void ImportLayerNormalization(Builder& b) {
  // In ORT's own form of the operator, from before opset 17, the scale gives the result's type.
  const DataType type = b.InputType(1);
  const ValueId x = SizeOf(type) > SizeOf(b.InputType(0)) ? b.Cast(b.Input(0), type) : b.Input(0);
  ValueId result = b.Cast(Standardize(b, x, b.node().Int("axis", -1)), type);
  result = b.Emit(OpKind::kMul, {result, b.Input(1)});
  if (b.node().HasInput(2)) result = b.Emit(OpKind::kAdd, {result, b.Input(2)});
  b.SetOutput(result);
}

void ImportInstanceNormalization(Builder& b) {
  const ValueId shape = b.ShapeOf(b.Input(0));
  const auto per_channel = [&](ValueId operand) {
    return b.Emit(OpKind::kReshape, {b.Widened(operand)}, Reshaping{ViewRule::kPerChannel},
                  {shape});
  };
  ValueId result = Standardize(b, b.Widened(b.Input(0)), 2);
  result = b.Emit(OpKind::kMul, {result, per_channel(b.Input(1))});
  result = b.Emit(OpKind::kAdd, {result, per_channel(b.Input(2))});
  b.SetOutput(b.Cast(result, b.InputType(0)));
}

void ImportSoftmax(Builder& b) {
  const ValueId x = b.Input(0);
  if (b.node().version >= 13) {
    b.SetOutput(b.Emit(b.kind(), {x}, Axis{b.node().Int("axis", -1)}));
    return;
  }
  // Older opsets normalise over all axes from `axis` on.
  const ValueId rows =
      b.Emit(OpKind::kReshape, {x}, Reshaping{ViewRule::kRows, b.node().Int("axis", 1)});
  const ValueId normalized = b.Emit(b.kind(), {rows}, Axis{1});
  b.SetOutput(b.Reshape(normalized, b.ShapeOf(x)));
}

constexpr Importer kImporters[] = {
    {"BatchNormalization", OpKind::kBatchNorm, ImportBatchNormalization, OpKind::kCast},
    {"InstanceNormalization",
     OpKind::kLayerNorm,
     ImportInstanceNormalization,
     {OpKind::kMul, OpKind::kAdd, OpKind::kCast}},
    {"LayerNormalization",
     OpKind::kLayerNorm,
     ImportLayerNormalization,
     {OpKind::kMul, OpKind::kAdd, OpKind::kCast}},
    {"LogSoftmax", OpKind::kLogSoftmax, ImportSoftmax},
    {"Softmax", OpKind::kSoftmax, ImportSoftmax, OpKind::kAttention},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
