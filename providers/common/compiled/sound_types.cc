// A kernel is chosen by one type, and takes the sizes of its other tensors' elements for granted.

#include <algorithm>
#include <cmath>

#include "compiled/soundness.h"
#include "ops/definition.h"

namespace epforge {
namespace {

using K = OpKind;

constexpr TypeSet kReals{kFloats, kNarrowFloats, DataType::kDouble};
constexpr TypeSet kAnyType{kImportedTypes, kNibbles};

// What each input may be. The last entry stands for all that follow.
std::vector<TypeSet> InputTypes(const Graph& graph, const Op& op) {
  const DataType own = OperandType(graph, op);
  const DataType result = graph.TypeOf(op.output);
  const auto ending_with = [&](TypeSet last) {
    std::vector<TypeSet> types(op.inputs.size(), own);
    types.back() = last;
    return types;
  };
  switch (op.kind) {
    case K::kWhere:
      return {DataType::kBool, own};
    case K::kGather:
    case K::kGatherElements:
    case K::kGatherND:
    case K::kScatterElements:
    case K::kScatterND:
      return {own, kIndices, own};
    case K::kScatter:
      return {own, DataType::kInt64, own};
    case K::kOneHot:
    case K::kAppend:
    case K::kCausalAttention:
      return ending_with(DataType::kInt64);
    case K::kAttention:
      return ending_with(op.As<Attending>().has_mask ? DataType::kBool : own);
    case K::kRecurrence:
      return ending_with(op.As<Recurrent>().has_lengths ? DataType::kInt64 : own);
    case K::kLengths:
      return {kIndices};
    case K::kQuantize:
      return {kReals, own, result};
    case K::kDequantize:
      return {kIntegers, result, own};
    case K::kMatMulInteger:
    case K::kUnfold:
      return {kBytes};
    case K::kByteMatMul:
      return {DataType::kInt8};
    case K::kUnpack:
      return {DataType::kUint8};
    case K::kBlockMatMul:
      return {own, DataType::kUint8, {kFloats, kNarrowFloats}, DataType::kFloat};
    case K::kBlockWeights:
      return {DataType::kUint8, {kFloats, kNarrowFloats}, DataType::kFloat};
    default:
      return {own};
  }
}

TypeSet OutputTypes(const Graph& graph, const Op& op) {
  if (Is(op, kCompares)) return DataType::kBool;
  switch (op.kind) {
    case K::kCast:
      return kImportedTypes;
    case K::kArgMax:
    case K::kArgMin:
    case K::kArgSort:
    case K::kTopK:
    case K::kLengths:
    case K::kShape:
    case K::kSize:
      return DataType::kInt64;
    case K::kQuantize:
      return kIntegers;
    case K::kDequantize:
    case K::kUnpack:
      return DataType::kFloat;
    case K::kBlockWeights:
      return kReals;
    case K::kBytes:
    case K::kDynamicZeroPoint:
      return DataType::kUint8;
    case K::kMatMulInteger:
    case K::kByteMatMul:
      return DataType::kInt32;
    default:
      return OperandType(graph, op);
  }
}

void Require(const Graph& graph, ValueId id, TypeSet types) {
  if (!types.Has(graph.TypeOf(id))) Fail("it cannot have a tensor of ", Name(graph.TypeOf(id)));
}

// Only a weight or a bias may have a scale for each index of an axis.
void CheckStored(const Graph& graph, ValueId id, const Quantization* form, bool is_weight) {
  if (!form) return Require(graph, id, DataType::kFloat);
  Require(graph, id, is_weight ? TypeSet{kBytes, DataType::kInt16, DataType::kInt32} : kBytes);
  const int64_t count = form->scales.size();
  const Shape shape = graph.values[id].shape.value_or(Shape());
  const size_t axis = form->axis;
  const auto is_scale = [](float scale) { return std::isnormal(scale) && scale > 0; };
  const auto is_level = [type = graph.TypeOf(id)](int64_t level) {
    return level >= Lowest(type) && level <= Highest(type);
  };
  if (count == 0 || form->zero_points.size() != form->scales.size() ||
      (count > 1 && !(is_weight && axis < shape.size() && shape[axis] == count)) ||
      !std::all_of(form->scales.begin(), form->scales.end(), is_scale) ||
      !std::all_of(form->zero_points.begin(), form->zero_points.end(), is_level)) {
    Fail("its scales or zero points do not fit");
  }
}

void CheckQuantized(const Graph& graph, const Op& op) {
  const QuantizedForm& form = *op.quantized;
  const bool has_weights = Is(op, kHasWeights);
  if (op.OutputCount() > 1 || form.inputs.size() > op.inputs.size() ||
      (form.output ? form.inputs.size() < op.inputs.size() || form.dynamic : !has_weights) ||
      (form.dynamic && op.kind != K::kMatMul)) {
    Fail("it cannot be quantised in this way");
  }
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    const bool is_weight = has_weights && i > 0;
    const Quantization* input = op.QuantizationOf(i);
    if (!is_weight && (input != nullptr) != form.output.has_value()) {
      Fail("only one of its input and its output is quantised");
    }
    CheckStored(graph, op.inputs[i], input, is_weight);
  }
  CheckStored(graph, op.output, form.output ? &*form.output : nullptr, /*is_weight=*/false);
}

}  // namespace

void CheckTypes(const Graph& graph, const Op& op) {
  if (op.quantized) return CheckQuantized(graph, op);
  const bool takes_nibbles = op.kind == K::kBytes || Is(op, kMeasures);
  Require(graph, op.inputs[0], takes_nibbles ? kAnyType : kImportedTypes);
  const std::vector<TypeSet> inputs = InputTypes(graph, op);
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    Require(graph, op.inputs[i], inputs[std::min(i, inputs.size() - 1)]);
  }
  for (ValueId id : op.Outputs()) Require(graph, id, OutputTypes(graph, op));
}

}  // namespace epforge
