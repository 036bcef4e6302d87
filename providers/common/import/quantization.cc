// Operators between real numbers and eight-bit integers, and those that compute on such integers.
// A QLinear operator becomes its float form between conversions, which a backend may then absorb.

#include <array>

#include "import/extents.h"
#include "import/registry.h"
#include "import/window.h"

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

// The bytes, their scale and their zero point.
std::array<ValueId, 3> QuantizeDynamically(Builder& b) {
  const ValueId x = b.Input(0);
  const ValueId scale = b.EmitAs(DataType::kFloat, OpKind::kDynamicScale, {x});
  const ValueId zero_point = b.EmitAs(DataType::kUint8, OpKind::kDynamicZeroPoint, {x});
  b.Declare(zero_point, Shape{});
  return {b.EmitAs(DataType::kUint8, OpKind::kQuantize, {x, scale, zero_point}, Axis{}), scale,
          zero_point};
}

void ImportDynamic(Builder& b) {
  const std::array<ValueId, 3> results = QuantizeDynamically(b);
  for (size_t i = 0; i < results.size(); ++i) b.SetOutput(results[i], i);
}

// A scale or a zero point.
ValueId AtMostAList(const Builder& b, ValueId id) {
  if (b.graph().RankOf(id).value_or(0) > 1) {
    Refuse(Cause::kShape, "scales and zero points that differ within a batch are not implemented");
  }
  return id;
}

ValueId MultiplyBytes(Builder& b, ValueId left, ValueId left_zero, size_t right_zero) {
  const Builder::Values inputs{left, b.Input(1), AtMostAList(b, left_zero),
                               AtMostAList(b, ZeroPoint(b, right_zero, b.InputType(1)))};
  return b.EmitAs(DataType::kInt32, OpKind::kMatMulInteger, inputs);
}

void ImportMatMulInteger(Builder& b) {
  b.SetOutput(MultiplyBytes(b, b.Input(0), ZeroPoint(b, 2, b.InputType(0)), 3));
}

void SetScaled(Builder& b, ValueId sums, ValueId left_scale, size_t right_scale, size_t bias) {
  if (b.InputType(right_scale) != DataType::kFloat) {
    Refuse(Cause::kType, "quantisation is implemented only for float");
  }
  const ValueId scales = b.Mul(left_scale, b.Input(right_scale));
  const ValueId result = b.Mul(b.Cast(sums, DataType::kFloat), scales);
  b.SetOutput(b.node().HasInput(bias) ? b.Add(result, b.Input(bias)) : result);
}

void ImportDynamicMatMul(Builder& b) {
  const auto [bytes, scale, zero_point] = QuantizeDynamically(b);
  SetScaled(b, MultiplyBytes(b, bytes, zero_point, 3), scale, 2, 4);
}

void ImportMatMulToFloat(Builder& b) {
  SetScaled(b, MultiplyBytes(b, b.Input(0), ZeroPoint(b, 4, b.InputType(0)), 5), b.Input(2), 3, 6);
}

// The padding is the zero point, so it adds nothing to the sums.
void ImportConvInteger(Builder& b) {
  const Window window = ReadConvolution(b, 1);
  const ValueId weight = b.Input(1);
  const ValueId zero_point = ZeroPoint(b, 2, b.InputType(0));
  const ValueId weight_zero = ZeroPoint(b, 3, b.InputType(1));
  const std::optional<Shape>& zeros = b.graph().values[weight_zero].shape;
  if (window.groups > 1 && zeros != Shape{} && zeros != Shape{1}) {
    Refuse(Cause::kShape, "a zero point for each channel is not implemented with groups");
  }
  const ValueId windows = b.Emit(OpKind::kUnfold, {b.Input(0), weight, zero_point}, window);
  ValueId pixels = Extent(b, windows, 2);
  for (size_t i = 1; i < window.kernel.size(); ++i)
    pixels = b.Mul(pixels, Extent(b, windows, 2 + i));
  const ValueId rows =
      b.Reshape(windows, List(b, {b.ShapeOf(windows, {0, 2}), pixels, Extent(b, windows, -1)}));

  // The weight is regrouped without the image's shape, so that this can happen at load.
  ValueId filters = b.Emit(OpKind::kReshape, {weight}, Reshaping{ViewRule::kRows, 1});
  filters = Permuted(b, filters, {1, 0});
  if (window.groups > 1) {
    filters = b.Emit(OpKind::kReshape, {filters}, Reshaping{}, {b.Ints({0, window.groups, -1})});
    filters = Permuted(b, filters, {1, 0, 2});
  }
  b.Declare(rows, Shape(4, kUnknownExtent));
  b.Declare(filters, Shape(window.groups > 1 ? 3 : 2, kUnknownExtent));
  const ValueId sums = b.EmitAs(DataType::kInt32, OpKind::kMatMulInteger,
                                {rows, filters, zero_point, AtMostAList(b, weight_zero)});
  const ValueId shape =
      List(b, {Extent(b, windows, 0), Extent(b, weight, 0), b.ShapeOf(windows, {2, -1})});
  b.SetOutput(b.Reshape(Permuted(b, sums, {0, 1, 3, 2}), shape));
}

ValueId Scale(const Builder& b, size_t index) {
  if (b.InputType(index) != DataType::kFloat) {
    Refuse(Cause::kType, "quantisation is implemented only for float");
  }
  return AtMostAList(b, b.Input(index));
}

// The input at `index`, whose scale and zero point come next.
ValueId Real(Builder& b, size_t index, int64_t axis = 0) {
  const Builder::Values inputs{b.Input(index), Scale(b, index + 1),
                               ZeroPoint(b, index + 2, b.InputType(index))};
  const ValueId real = b.EmitAs(DataType::kFloat, OpKind::kDequantize, inputs, Axis{axis});
  b.Declare(real, b.graph().values[inputs[0]].shape);
  return real;
}

// A layer's int32 bias has the scale of its sums.
ValueId RealBias(Builder& b, size_t index, int64_t axis) {
  const Builder::Values inputs{b.Input(index), b.Mul(Scale(b, 1), Scale(b, 4)),
                               b.Scalar(DataType::kInt32, 0)};
  return b.EmitAs(DataType::kFloat, OpKind::kDequantize, inputs, Axis{axis});
}

// The output's scale is at `index`, and its zero point comes next.
void SetQuantized(Builder& b, ValueId real, size_t index) {
  const DataType type = b.graph().TypeOf(b.node().outputs[0]);
  const Builder::Values inputs{real, Scale(b, index), ZeroPoint(b, index + 1, type)};
  b.SetOutput(b.EmitAs(type, OpKind::kQuantize, inputs, Axis{-2}));
}

void ImportQLinearConv(Builder& b) {
  Builder::Values inputs{Real(b, 0), Real(b, 3)};
  if (b.node().HasInput(8)) inputs.push_back(RealBias(b, 8, 0));
  SetQuantized(b, b.Emit(OpKind::kConv, inputs, ReadConvolution(b, 3)), 6);
}

void ImportQLinearMatMul(Builder& b) {
  SetQuantized(b, b.Emit(OpKind::kMatMul, {Real(b, 0, -2), Real(b, 3, -1)}), 6);
}

void ImportQGemm(Builder& b) {
  const Node& node = b.node();
  GemmForm form{node.Int("transA", 0) != 0, node.Int("transB", 0) != 0};
  const float alpha = node.Float("alpha", 1);
  Builder::Values inputs{Real(b, 0), Real(b, 3, !form.transpose_b)};
  if (node.HasInput(6)) inputs.push_back(RealBias(b, 6, -1));
  ValueId result = b.Emit(OpKind::kGemm, inputs, form);
  if (alpha != 1) result = b.WithScalar(OpKind::kMul, result, alpha);
  if (node.HasInput(7)) return SetQuantized(b, result, 7);
  b.SetOutput(result);
}

template <OpKind kKind>
void ImportQLinear(Builder& b) {
  SetQuantized(b, b.Emit(kKind, {Real(b, 0), Real(b, 3)}), 6);
}

void SetUnary(Builder& b, OpKind kind, Attributes attributes = {}) {
  if (b.node().Int("channels_last", 0))
    Refuse(Cause::kAttribute, "channels_last is not implemented");
  SetQuantized(b, b.Emit(kind, {Real(b, 0)}, std::move(attributes)), 3);
}

void ImportQLinearSigmoid(Builder& b) { SetUnary(b, OpKind::kSigmoid); }

void ImportQLinearLeakyRelu(Builder& b) {
  SetUnary(b, OpKind::kLeakyRelu, Coefficients{b.node().Float("alpha", 0.01f)});
}

void ImportQLinearGlobalPool(Builder& b) {
  SetUnary(b, OpKind::kReduceMean, Reduction{false, /*first_axis=*/2});
}

void ImportQLinearPool(Builder& b) {
  const Window window = ReadPool(b.node());
  if (window.ceil_mode && window.count_pads) {
    Refuse(Cause::kAmbiguous, "ORT divides its last window otherwise than AveragePool does");
  }
  SetUnary(b, OpKind::kAveragePool, window);
}

void ImportQLinearSoftmax(Builder& b) {
  if (b.node().Int("opset", 0) < 13)
    Refuse(Cause::kOpset, "its form before opset 13 is not implemented");
  SetUnary(b, OpKind::kSoftmax, Axis{b.node().Int("axis", -1)});
}

void ImportQLinearConcat(Builder& b) {
  Builder::Values parts;
  for (size_t i = 2; i < b.node().inputs.size(); i += 3) parts.push_back(Real(b, i));
  SetQuantized(b, b.Emit(OpKind::kConcat, parts, Axis{b.node().Int("axis", 0)}), 0);
}

// Add turns uint8 into int8, for a backend that prefers that.
constexpr Importer kImporters[] = {
    {"ConvInteger",
     OpKind::kUnfold,
     ImportConvInteger,
     {OpKind::kMatMulInteger, OpKind::kConv, OpKind::kByteMatMul, OpKind::kSub, OpKind::kMul,
      OpKind::kAdd, OpKind::kReduceSum}},
    Importer("DequantizeLinear", OpKind::kDequantize, ImportLinear,
             {OpKind::kByteMatMul, OpKind::kSub, OpKind::kMul, OpKind::kAdd, OpKind::kReduceSum})
        .For({kBytes, DataType::kInt16, DataType::kInt32}),
    Importer(
        "DynamicQuantizeLinear", OpKind::kDynamicScale, ImportDynamic,
        {OpKind::kDynamicZeroPoint, OpKind::kQuantize, OpKind::kReduceMin, OpKind::kReduceMax,
         OpKind::kMin, OpKind::kMax, OpKind::kSub, OpKind::kEqual, OpKind::kWhere, OpKind::kNeg})
        .For(DataType::kFloat),
    {"MatMulInteger",
     OpKind::kMatMulInteger,
     ImportMatMulInteger,
     {OpKind::kMatMul, OpKind::kByteMatMul, OpKind::kSub, OpKind::kMul, OpKind::kAdd,
      OpKind::kReduceSum}},
    Importer("QLinearConv", OpKind::kDequantize, ImportQLinearConv,
             {OpKind::kQuantize, OpKind::kConv, OpKind::kSlice})
        .For(kBytes),
    Importer("QLinearMatMul", OpKind::kDequantize, ImportQLinearMatMul,
             {OpKind::kQuantize, OpKind::kMatMul, OpKind::kByteMatMul, OpKind::kSub, OpKind::kMul,
              OpKind::kAdd, OpKind::kReduceSum})
        .For(kBytes),
    Importer("QuantizeLinear", OpKind::kQuantize, ImportLinear, OpKind::kAdd).For(DataType::kFloat),
    Importer("com.microsoft:DynamicQuantizeMatMul", OpKind::kQuantize, ImportDynamicMatMul,
             {OpKind::kMatMulInteger, OpKind::kMatMul, OpKind::kByteMatMul, OpKind::kMul,
              OpKind::kAdd, OpKind::kReduceSum, OpKind::kDynamicZeroPoint, OpKind::kDynamicScale,
              OpKind::kReduceMin, OpKind::kReduceMax, OpKind::kMin, OpKind::kMax, OpKind::kSub,
              OpKind::kEqual, OpKind::kWhere, OpKind::kNeg})
        .For(DataType::kFloat),
    {"com.microsoft:MatMulIntegerToFloat",
     OpKind::kMatMulInteger,
     ImportMatMulToFloat,
     {OpKind::kByteMatMul, OpKind::kSub, OpKind::kMul, OpKind::kAdd, OpKind::kReduceSum}},
    Importer("com.microsoft:QGemm", OpKind::kDequantize, ImportQGemm,
             {OpKind::kQuantize, OpKind::kGemm, OpKind::kByteMatMul, OpKind::kSub, OpKind::kMul,
              OpKind::kAdd, OpKind::kReduceSum})
        .For(kBytes),
    Importer("com.microsoft:QLinearAdd", OpKind::kDequantize, ImportQLinear<OpKind::kAdd>,
             OpKind::kQuantize)
        .For(kBytes),
    Importer("com.microsoft:QLinearMul", OpKind::kDequantize, ImportQLinear<OpKind::kMul>,
             OpKind::kQuantize)
        .For(kBytes),
    Importer("com.microsoft:QLinearAveragePool", OpKind::kDequantize, ImportQLinearPool,
             {OpKind::kQuantize, OpKind::kAveragePool, OpKind::kSlice, OpKind::kWhere})
        .For(kBytes),
    Importer("com.microsoft:QLinearConcat", OpKind::kDequantize, ImportQLinearConcat,
             {OpKind::kQuantize, OpKind::kConcat})
        .For(kBytes),
    Importer("com.microsoft:QLinearGlobalAveragePool", OpKind::kDequantize, ImportQLinearGlobalPool,
             {OpKind::kQuantize, OpKind::kReduceMean})
        .For(kBytes),
    Importer("com.microsoft:QLinearLeakyRelu", OpKind::kDequantize, ImportQLinearLeakyRelu,
             {OpKind::kQuantize, OpKind::kLeakyRelu, OpKind::kGreater, OpKind::kWhere})
        .For(kBytes),
    Importer("com.microsoft:QLinearSigmoid", OpKind::kDequantize, ImportQLinearSigmoid,
             {OpKind::kQuantize, OpKind::kSigmoid})
        .For(kBytes),
    Importer("com.microsoft:QLinearSoftmax", OpKind::kDequantize, ImportQLinearSoftmax,
             {OpKind::kQuantize, OpKind::kSoftmax})
        .For(kBytes),
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
