#include "ops/emitter.h"

#include <algorithm>

namespace epforge {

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
  return graph_.TypeOf(value) == type ? value : EmitAs(type, OpKind::kCast, {value});
}

ValueId Emitter::Widened(ValueId value) {
  return graph_.TypeOf(value) == DataType::kFloat16 ? Cast(value, DataType::kFloat) : value;
}

ValueId Emitter::WithScalar(OpKind kind, ValueId value, Number number) {
  return Emit(kind, {value, Scalar(graph_.TypeOf(value), number)});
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
  return parts;
}

}  // namespace epforge
