#include "ops/emitter.h"

#include <algorithm>

#include "reduced/kept.h"

namespace epforge {
namespace {

// Those that a backend may look at when it is asked about a part of `whole`.
Attributes SampleAttributes(OpKind kind, const Op& whole) {
  if (kind == OpKind::kScatter || kind == OpKind::kArgSort) return whole.attributes;
  if (KindSet{OpKind::kGather, OpKind::kConcat, OpKind::kSoftmax}.Has(kind)) return Axis{};
  if (kind == OpKind::kReduceSum) return Reduction{};
  if (kind == OpKind::kPad) return Padding{};
  if (kind == OpKind::kClip) return Bounds{0, 1};
  return {};
}

// For the kinds whose result's type does not follow from their operands'.
std::optional<DataType> OwnResultType(OpKind kind) {
  if (kind == OpKind::kCast) return DataType::kFloat;
  if (kind == OpKind::kArgSort) return DataType::kInt64;
  if (kind == OpKind::kByteMatMul) return DataType::kInt32;
  return {};
}

void OutlineKinds(Emitter& e, const Op& whole, KindSet kinds, DataType type) {
  for (size_t i = 0; i < kKindCount; ++i) {
    const auto kind = static_cast<OpKind>(i);
    if (!kinds.Has(kind)) continue;
    const Definition& definition = Define(kind);
    const DataType operand = kind == OpKind::kByteMatMul ? DataType::kInt8 : type;
    Emitter::Values inputs(definition.least_inputs, e.Placeholder(operand));
    if (definition.Is(kHasCondition)) inputs[0] = e.Placeholder(DataType::kBool);
    if (kind == OpKind::kGather || kind == OpKind::kScatter) {
      inputs[1] = e.Placeholder(DataType::kInt64);
    }
    if (const std::optional<DataType> result = OwnResultType(kind)) {
      e.EmitAs(*result, kind, inputs, SampleAttributes(kind, whole));
    } else {
      e.Emit(kind, inputs, SampleAttributes(kind, whole));
    }
  }
}

}  // namespace

void OutlineParts(Emitter& e, const Op& op) {
  for (const Parts& row : parts::kTable) {
    if (row.whole != op.kind) continue;
    OutlineKinds(e, op, row.values, OperandType(e.graph(), op));
    OutlineKinds(e, op, row.indices, DataType::kInt64);
    OutlineKinds(e, op, row.flags, DataType::kBool);
    OutlineKinds(e, op, row.reals, DataType::kFloat);
  }
}

Emitter::Emitter(Graph& graph, std::vector<Op>& ops, const Op& origin, bool knows_shapes)
    : graph_(graph),
      ops_(ops),
      first_op_(ops.size()),
      first_value_(graph.values.size()),
      node_(origin.node),
      small_(origin.small),
      on_host_(origin.on_host),
      knows_shapes_(knows_shapes) {}

Op& Emitter::Append(OpKind kind, Values inputs, Attributes attributes, Values parameters) {
  Op& op = ops_.emplace_back();
  op.Become(kind, std::move(inputs), std::move(attributes));
  op.parameters = std::move(parameters);
  op.node = node_;
  op.small = small_;
  op.on_host = on_host_;
  return op;
}

ValueId Emitter::Emit(OpKind kind, Values inputs, Attributes attributes, Values parameters) {
  const Definition& definition = Define(kind);
  const DataType type = definition.Is(kCompares)
                            ? DataType::kBool
                            : graph_.TypeOf(inputs.at(definition.Is(kHasCondition)));
  return EmitAs(type, kind, std::move(inputs), std::move(attributes), std::move(parameters));
}

ValueId Emitter::EmitAs(DataType type, OpKind kind, Values inputs, Attributes attributes,
                        Values parameters) {
  Op& op = Append(kind, std::move(inputs), std::move(attributes), std::move(parameters));
  op.output = graph_.AddValue(type, std::nullopt);
  if (knows_shapes_) InferShapes(graph_, op);
  return op.output;
}

Emitter::Values Emitter::EmitSeveral(size_t outputs, OpKind kind, Values inputs,
                                     Attributes attributes, Values parameters) {
  Op& op = Append(kind, std::move(inputs), std::move(attributes), std::move(parameters));
  op.further_outputs.resize(outputs - 1);
  for (size_t i = 0; i < outputs; ++i) {
    op.Output(i) = graph_.AddValue(graph_.TypeOf(op.inputs[0]), std::nullopt);
  }
  if (knows_shapes_) InferShapes(graph_, op);
  return op.Outputs();
}

ValueId Emitter::EmitShaped(Shape shape, OpKind kind, Values inputs, Attributes attributes) {
  Op& op = Append(kind, std::move(inputs), std::move(attributes), {});
  return op.output = graph_.AddValue(graph_.TypeOf(op.inputs[0]), std::move(shape));
}

ValueId Emitter::EmitCopy(const Op& op) {
  return ops_.emplace_back(op).output =
             graph_.AddValue(graph_.TypeOf(op.output), graph_.values[op.output].shape);
}

ValueId Emitter::Assign(ValueId value, ValueId target) {
  const auto rename = [&](ValueId& id) {
    const bool matches = id == value;
    if (matches) id = target;
    return matches;
  };
  if (knows_shapes_) graph_.values[target].shape = graph_.values[value].shape;
  const bool is_new = value >= first_value_ && !graph_.values[value].constant;
  // Its readers come after its producer.
  for (size_t i = ops_.size(); is_new && i-- > first_op_;) {
    Op& op = ops_[i];
    std::for_each(op.inputs.begin(), op.inputs.end(), rename);
    std::for_each(op.parameters.begin(), op.parameters.end(), rename);
    for (size_t k = 0; k < op.OutputCount(); ++k) {
      if (rename(op.Output(k))) return target;
    }
  }
  return Append(OpKind::kReshape, {value}, {}, {}).output = target;
}

ValueId Emitter::Scalar(DataType type, Number value) {
  return Constant(HostTensor::Of(type, {}, {value}));
}

ValueId Emitter::Cast(ValueId value, DataType type) {
  if (graph_.TypeOf(value) == type) return value;
  const ValueId result = EmitAs(type, OpKind::kCast, {value});
  Declare(result, graph_.values[value].shape);
  return result;
}

ValueId Emitter::Widened(ValueId value) {
  return kNarrowFloats.Has(graph_.TypeOf(value)) ? Cast(value, DataType::kFloat) : value;
}

ValueId Emitter::WithScalar(OpKind kind, ValueId value, Number number) {
  return Emit(kind, {value, Scalar(graph_.TypeOf(value), number)});
}

ValueId Emitter::Add(ValueId a, ValueId b) { return Emit(OpKind::kAdd, {a, b}); }

ValueId Emitter::Sub(ValueId a, ValueId b) { return Emit(OpKind::kSub, {a, b}); }

ValueId Emitter::Mul(ValueId a, ValueId b) { return Emit(OpKind::kMul, {a, b}); }

ValueId Emitter::Where(ValueId condition, ValueId a, ValueId b) {
  return Emit(OpKind::kWhere, {condition, a, b});
}

ValueId Emitter::Reshape(ValueId value, ValueId shape) {
  return Emit(OpKind::kReshape, {value}, Reshaping{ViewRule::kTargetWithZeros}, {shape});
}

ValueId Emitter::ShapeOf(ValueId value, AxisRange axes) {
  return EmitAs(DataType::kInt64, OpKind::kShape, {value}, axes);
}

std::vector<Op> PartsOf(Graph& graph, const Op& op, Definition::Decompose* emit,
                        bool knows_shapes) {
  std::vector<Op> parts;
  Emitter emitter(graph, parts, op, knows_shapes);
  emit(emitter, op);
  if (Define(op.kind).outline != OutlineParts) return parts;
  // In every build, so that the conformance suite finds what would break a reduced one.
  const KindSet declared{kAlwaysKept, WithParts(op.kind)};
  for (const Op& part : parts) {
    if (!declared.Has(part.kind)) Fail("its parts do not include the kind ", Name(part.kind));
  }
  return parts;
}

}  // namespace epforge
