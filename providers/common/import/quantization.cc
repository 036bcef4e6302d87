// Operators between real numbers and eight-bit integers.

#include "import/registry.h"

namespace epforge {
namespace {

ValueId ZeroPoint(Builder& b, size_t index, DataType type) {
  return b.node().HasInput(index) ? b.Input(index) : b.Scalar(type, 0);
}

void ImportLinear(Builder& b) {
  const Node& node = b.node();
  if (node.Int("block_size", 0) != 0)
    Refuse(Cause::kAttribute, "blocked quantisation is not implemented");
  const DataType output = b.graph().TypeOf(node.outputs[0]);
  const bool quantizes = b.kind() == OpKind::kQuantize;
  const DataType real = quantizes ? b.InputType(0) : output;
  const DataType stored = quantizes ? output : b.InputType(0);
  const auto precision = static_cast<DataType>(node.Int("precision", 0));
  if (real != DataType::kFloat || b.InputType(1) != real ||
      (precision != DataType::kUndefined && precision != real)) {
    Refuse(Cause::kType, "quantisation is implemented only for float");
  }
  if (quantizes && !kBytes.Has(stored)) {
    Refuse(Cause::kType, "quantisation to ", Name(stored), " is not implemented");
  }
  b.SetOutput(b.EmitAs(output, b.kind(), {b.Input(0), b.Input(1), ZeroPoint(b, 2, stored)},
                       Axis{node.Int("axis", 1)}));
}

void ImportDynamic(Builder& b) {
  const auto parameter = [&](OpKind kind, DataType type, size_t index) {
    return b.SetOutput(b.EmitAs(type, kind, {b.Input(0)}), index);
  };
  const ValueId scale = parameter(OpKind::kDynamicScale, DataType::kFloat, 1);
  const ValueId zero_point = parameter(OpKind::kDynamicZeroPoint, DataType::kUint8, 2);
  b.SetOutput(
      b.EmitAs(DataType::kUint8, OpKind::kQuantize, {b.Input(0), scale, zero_point}, Axis{}));
}

void ImportMatMulInteger(Builder& b) {
  const std::vector<ValueId> inputs{b.Input(0), b.Input(1), ZeroPoint(b, 2, b.InputType(0)),
                                    ZeroPoint(b, 3, b.InputType(1))};
  for (ValueId zero_point : {inputs[2], inputs[3]}) {
    if (b.graph().RankOf(zero_point).value_or(0) > 1) {
      Refuse(Cause::kShape, "zero points that differ within a batch are not implemented");
    }
  }
  b.SetOutput(b.EmitAs(DataType::kInt32, b.kind(), inputs));
}

// Add turns uint8 into int8, for a backend that prefers that.
constexpr Importer kImporters[] = {
    {"DequantizeLinear", OpKind::kDequantize, ImportLinear, OpKind::kAdd},
    {"DynamicQuantizeLinear",
     OpKind::kDynamicScale,
     ImportDynamic,
     {OpKind::kDynamicZeroPoint, OpKind::kQuantize, OpKind::kAdd}},
    {"MatMulInteger", OpKind::kMatMulInteger, ImportMatMulInteger, OpKind::kMatMul},
    {"QuantizeLinear", OpKind::kQuantize, ImportLinear, OpKind::kAdd},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
