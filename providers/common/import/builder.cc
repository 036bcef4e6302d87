#include "import/builder.h"

#include <algorithm>
#include <utility>

namespace epforge {
namespace {

Shape BroadcastInputs(const Graph& graph, Op& op) {
  Shape shape;
  for (ValueId input : op.inputs) shape = Broadcast(shape, graph.ShapeOf(input));
  return shape;
}

bool IsComparison(OpKind kind) {
  return kind == OpKind::kEqual || kind == OpKind::kGreater || kind == OpKind::kGreaterOrEqual;
}

}  // namespace

Builder::Builder(const Node& node, OpKind kind, Graph& graph)
    : node_(node), kind_(kind), graph_(graph), first_op_(graph.ops.size()) {}

ValueId Builder::Input(size_t index) const {
  if (!node_.HasInput(index)) Refuse("input ", index, " is missing");
  return node_.inputs[index];
}

ValueId Builder::Parameter(size_t index) {
  if (!node_.HasInput(index)) return kNoValue;
  const ValueId id = node_.inputs[index];
  if (graph_.values[id].constant && !graph_.values[id].host) {
    Refuse("input ", index, " is too large for one that determines a shape");
  }
  parameters_.push_back(id);
  return id;
}

ValueId Builder::Parameter(size_t index, std::string_view attribute) {
  const NodeAttribute* found = node_.Find(attribute);
  if (!found) return Parameter(index);
  if (found->floats.empty()) return graph_.AddConstant(HostTensor::OfInts(found->ints));
  const int64_t count = found->floats.size();
  return graph_.AddConstant(HostTensor(DataType::kFloat, {count}, found->floats.data()));
}

void Builder::SetOutput(ValueId value, size_t index) {
  if (!node_.HasOutput(index)) return;
  if (graph_.ops.size() == first_op_ || graph_.ops.back().output != value) {
    Reshape(value, [value](const Graph& graph) { return graph.ShapeOf(value); });
  }
  if (graph_.TypeOf(value) != graph_.TypeOf(node_.outputs[index])) {
    Refuse("output ", index, " has an unexpected type");
  }
  graph_.ops.back().output = node_.outputs[index];
}

ValueId Builder::Emit(OpKind kind, std::vector<ValueId> inputs, Resolver resolve,
                      Attributes attributes) {
  const DataType type = graph_.TypeOf(inputs.at(0));
  return EmitAs(type, kind, std::move(inputs), std::move(resolve), std::move(attributes));
}

ValueId Builder::EmitAs(DataType type, OpKind kind, std::vector<ValueId> inputs, Resolver resolve,
                        Attributes attributes) {
  Value output;
  output.type = type;
  Op& op = graph_.ops.emplace_back();
  op.Become(kind, std::move(inputs), std::move(attributes));
  op.parameters = std::exchange(parameters_, {});
  op.output = graph_.AddValue(output);
  op.resolve = std::move(resolve);
  op.node = node_.Label();
  return op.output;
}

ValueId Builder::Elementwise(OpKind kind, std::vector<ValueId> inputs, Attributes attributes) {
  const DataType type = IsComparison(kind) ? DataType::kBool : graph_.TypeOf(inputs.back());
  return EmitAs(type, kind, std::move(inputs), BroadcastInputs, std::move(attributes));
}

ValueId Builder::Cast(ValueId value, DataType type) {
  if (graph_.TypeOf(value) == type) return value;
  return EmitAs(type, OpKind::kCast, {value}, BroadcastInputs);
}

ValueId Builder::Widened(ValueId value) {
  return graph_.TypeOf(value) == DataType::kFloat16 ? Cast(value, DataType::kFloat) : value;
}

ValueId Builder::Reshape(ValueId value, ShapeRule shape) {
  return Emit(OpKind::kReshape, {value}, [shape, value](const Graph& graph, Op&) {
    Shape target = shape(graph);
    if (ElementCount(target) != graph.CountOf(value)) {
      Fail("the shape ", graph.ShapeOf(value), " cannot become ", target);
    }
    return target;
  });
}

ValueId Builder::Expand(ValueId value, ShapeRule shape) {
  return Emit(OpKind::kExpand, {value}, [shape, value](const Graph& graph, Op&) {
    Shape target = shape(graph);
    if (Broadcast(graph.ShapeOf(value), target) != target) {
      Fail("the shape ", graph.ShapeOf(value), " does not broadcast to ", target);
    }
    return target;
  });
}

ValueId Builder::Take(ValueId value, int64_t axis, ValueId indices) {
  return Emit(OpKind::kGather, {value, indices}, [=](const Graph& graph, Op& op) {
    Shape shape = graph.ShapeOf(value);
    const Shape& taken = graph.ShapeOf(indices);
    const size_t place = NormalizeAxis(axis, shape.size());
    shape.insert(shape.erase(shape.begin() + place), taken.begin(), taken.end());
    op.attributes = Axis{place};
    return shape;
  });
}

ValueId Builder::Scalar(DataType type, Number value) {
  return graph_.AddConstant(HostTensor::Of(type, {}, {value}));
}

ValueId Builder::Constant(DataType type, TensorRule tensor) {
  return EmitAs(type, OpKind::kConstant, {}, [tensor](const Graph& graph, Op& op) {
    op.attributes = tensor(graph);
    return op.As<HostTensor>().shape();
  });
}

size_t NormalizeAxis(int64_t axis, size_t rank) {
  const int64_t count = rank;
  if (axis < -count || axis >= count) Fail("axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + count : axis;
}

Shape NormalizeAxes(Shape axes, size_t rank) {
  std::vector<bool> seen(rank);
  for (int64_t& axis : axes) {
    axis = NormalizeAxis(axis, rank);
    if (seen[axis]) Fail("axis ", axis, " is given twice");
    seen[axis] = true;
  }
  return axes;
}

Shape AxesFrom(size_t first, size_t rank) {
  Shape axes;
  for (size_t axis = first; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

bool Contains(const Shape& axes, int64_t axis) {
  return std::find(axes.begin(), axes.end(), axis) != axes.end();
}

Shape MatMulShape(const Shape& left, const Shape& right) {
  if (left.empty() || right.empty() ||
      left.back() != right[right.size() > 1 ? right.size() - 2 : 0]) {
    Fail("the shapes ", left, " and ", right, " cannot be multiplied");
  }
  const auto batch = [](const Shape& shape) {
    return Shape(shape.begin(), shape.size() > 2 ? shape.end() - 2 : shape.begin());
  };
  Shape output = Broadcast(batch(left), batch(right));
  if (left.size() > 1) output.push_back(left[left.size() - 2]);
  if (right.size() > 1) output.push_back(right.back());
  return output;
}

Shape Flattened(const Shape& shape, size_t axis) {
  return {ElementCount(shape, 0, axis), ElementCount(shape, axis, shape.size())};
}

}  // namespace epforge
