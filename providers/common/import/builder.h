#pragma once

#include "graph/error.h"
#include "import/node.h"

namespace epforge {

// Past any memory, and low enough that sums of extents do not overflow.
inline constexpr int64_t kMaxExtent = int64_t{1} << 40;

// Turns one node into canonical operations. Shapes may be unknown here: what depends on them goes
// into the resolvers, which run for each plan. `Refuse` leaves the node to the CPU.
class Builder {
 public:
  using ShapeRule = std::function<Shape(const Graph&)>;
  using TensorRule = std::function<HostTensor(const Graph&)>;

  Builder(const Node& node, OpKind kind, Graph& graph);

  const Node& node() const { return node_; }
  const Graph& graph() const { return graph_; }
  // The operation under which the node's importer is registered.
  OpKind kind() const { return kind_; }

  ValueId Input(size_t index) const;
  DataType InputType(size_t index) const { return graph_.TypeOf(Input(index)); }
  // An input that resolvers may read, or `kNoValue` if it is omitted.
  ValueId Parameter(size_t index);
  // The same for a list that older opsets give as an attribute.
  ValueId Parameter(size_t index, std::string_view attribute);
  void SetOutput(ValueId value, size_t index = 0);

  // The result has the type of the first input.
  ValueId Emit(OpKind kind, std::vector<ValueId> inputs, Resolver resolve,
               Attributes attributes = {});
  ValueId EmitAs(DataType type, OpKind kind, std::vector<ValueId> inputs, Resolver resolve,
                 Attributes attributes = {});

  ValueId Elementwise(OpKind kind, std::vector<ValueId> inputs, Attributes attributes = {});
  ValueId Cast(ValueId value, DataType type);
  // float16 as float, so that an operator of several steps rounds and overflows only at its end.
  ValueId Widened(ValueId value);
  ValueId Reshape(ValueId value, ShapeRule shape);
  // Broadcasts in one direction only.
  ValueId Expand(ValueId value, ShapeRule shape);
  // ONNX's Gather.
  ValueId Take(ValueId value, int64_t axis, ValueId indices);
  ValueId Scalar(DataType type, Number value);
  ValueId Constant(DataType type, TensorRule tensor);

 private:
  const Node& node_;
  OpKind kind_;
  Graph& graph_;
  size_t first_op_;
  std::vector<ValueId> parameters_;
};

// Counts a negative axis from the end, and fails for one that `rank` does not have.
size_t NormalizeAxis(int64_t axis, size_t rank);
// Also fails for an axis that is given twice.
Shape NormalizeAxes(Shape axes, size_t rank);
Shape AxesFrom(size_t first, size_t rank);
bool Contains(const Shape& axes, int64_t axis);
// Fails for shapes that cannot be multiplied.
Shape MatMulShape(const Shape& left, const Shape& right);
// `shape` as a matrix whose columns begin at `axis`.
Shape Flattened(const Shape& shape, size_t axis);

}  // namespace epforge
