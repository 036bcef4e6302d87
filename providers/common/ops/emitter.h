#pragma once

#include "ops/axes.h"
#include "ops/definition.h"

namespace epforge {

// Appends the operations that make up a node, or a part of another operation.
class Emitter {
 public:
  using Values = std::vector<ValueId>;

  // Each new operation goes to `ops`, with the node and the placement of `origin`. With
  // `knows_shapes`, its shapes are inferred at once.
  Emitter(Graph& graph, std::vector<Op>& ops, const Op& origin, bool knows_shapes);

  const Graph& graph() const { return graph_; }

  // The result's type follows from the inputs' and from the kind's traits.
  ValueId Emit(OpKind kind, Values inputs, Attributes attributes = {}, Values parameters = {});
  ValueId EmitAs(DataType type, OpKind kind, Values inputs, Attributes attributes = {},
                 Values parameters = {});
  // For a kind with several outputs, all of the first input's type.
  Values EmitSeveral(size_t outputs, OpKind kind, Values inputs, Attributes attributes = {},
                     Values parameters = {});
  // For attributes that are complete, and a shape that is known.
  ValueId EmitShaped(Shape shape, OpKind kind, Values inputs, Attributes attributes = {});
  // A copy of `op` that writes a new value of the same type and shape.
  ValueId EmitCopy(const Op& op);

  // Makes `target` the name of `value`, which must not be used again. Returns `target`.
  ValueId Assign(ValueId value, ValueId target);

  // Says what is known of a new value's shape before a plan, for a backend's check.
  void Declare(ValueId value, std::optional<Shape> shape) {
    graph_.values[value].shape = std::move(shape);
  }

  ValueId Constant(HostTensor tensor) { return graph_.AddConstant(std::move(tensor)); }
  ValueId Scalar(DataType type, Number value);
  ValueId Ints(const Shape& list) { return Constant(HostTensor::OfInts(list)); }

  ValueId Cast(ValueId value, DataType type);
  // float16 and bfloat16 as float, so that an operator of several steps rounds and overflows only
  // at its end.
  ValueId Widened(ValueId value);
  // `value (kind) number`.
  ValueId WithScalar(OpKind kind, ValueId value, Number number);
  ValueId Add(ValueId a, ValueId b);
  ValueId Sub(ValueId a, ValueId b);
  ValueId Mul(ValueId a, ValueId b);
  ValueId Where(ValueId condition, ValueId a, ValueId b);
  // A constant of the type of `value`.
  ValueId Like(ValueId value, Number number) { return Scalar(graph_.TypeOf(value), number); }
  // A new value of `type` that no operation writes, for an outline.
  ValueId Placeholder(DataType type) { return graph_.AddValue(type, std::nullopt); }
  // `shape` is a list of extents, such as `ShapeOf` gives.
  ValueId Reshape(ValueId value, ValueId shape);
  ValueId ShapeOf(ValueId value, AxisRange axes = {});

 private:
  Op& Append(OpKind kind, Values inputs, Attributes attributes, Values parameters);

  Graph& graph_;
  std::vector<Op>& ops_;
  const size_t first_op_;
  const ValueId first_value_;
  const std::string node_;
  const bool small_;
  const bool on_host_;
  const bool knows_shapes_;
};

// The outline of a kind that has a row in reduced/parts.h.
void OutlineParts(Emitter& e, const Op& op);

// What `emit`, which is `op`'s decomposition or its outline, makes of it.
std::vector<Op> PartsOf(Graph& graph, const Op& op, Definition::Decompose* emit, bool knows_shapes);

}  // namespace epforge
