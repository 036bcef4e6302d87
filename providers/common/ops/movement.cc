// Operations that rearrange, join or repeat elements.

#include <algorithm>

#include "graph/view.h"
#include "ops/registry.h"

namespace epforge {
namespace {

// Without a permutation, it reverses the axes.
Shape InferTranspose(const Graph& graph, Op& op) {
  const Shape& input = graph.ShapeOf(op.inputs[0]);
  const Shape given = op.As<Axes>().axes;
  Shape order = NormalizeAxes(given, input.size());
  if (given.empty()) {
    order = AxesFrom(0, input.size());
    std::reverse(order.begin(), order.end());
  }
  if (order.size() != input.size()) Fail("perm ", given, " does not fit the shape ", input);
  op.attributes = Axes{order};
  return Permuted(input, order);
}

void SimplifyTranspose(Emitter& e, Op& op) {
  std::vector<View> views{View::Of(e.graph(), op)};
  Coalesce(views);
  if (views[0].strides == Shape{1}) BecomeView(op);
}

Shape InferConcat(const Graph& graph, Op& op) {
  const auto filled = std::find_if(op.inputs.begin(), op.inputs.end(),
                                   [&](ValueId id) { return graph.CountOf(id) > 0; });
  const Shape& pattern = graph.ShapeOf(filled == op.inputs.end() ? op.inputs[0] : *filled);
  const int64_t axis = NormalizeAxis(op.As<Axis>().axis, pattern.size());
  Shape output = pattern;
  output[axis] = 0;
  for (ValueId id : op.inputs) {
    const Shape& part = graph.ShapeOf(id);
    Shape expected = pattern;
    if (part.size() == pattern.size()) {
      // ORT does not look at the other extents of a part that adds nothing.
      if (part[axis] == 0) continue;
      expected[axis] = part[axis];
    }
    if (part != expected) Fail("the shapes ", pattern, " and ", part, " cannot be joined");
    output[axis] += part[axis];
  }
  op.attributes = Axis{axis};
  return output;
}

void EvaluateConcat(const Graph& graph, const Op& op, size_t, HostTensor& result) {
  const int64_t rows = ElementCount(result.shape(), 0, op.As<Axis>().axis);
  auto* next = static_cast<uint8_t*>(result.data());
  for (int64_t row = 0; row < rows; ++row) {
    for (ValueId id : op.inputs) {
      const HostTensor& part = graph.HostOf(id);
      const size_t bytes = part.count() / rows * SizeOf(part.type());
      next = std::copy_n(part.bytes().data() + row * bytes, bytes, next);
    }
  }
}

void SimplifyConcat(Emitter& e, Op& op) {
  std::vector<ValueId> parts;
  QuantizedForm form = op.quantized ? *op.quantized : QuantizedForm{};
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (e.graph().CountOf(op.inputs[i]) == 0) continue;
    if (op.quantized) form.inputs[parts.size()] = op.quantized->inputs[i];
    parts.push_back(op.inputs[i]);
  }
  if (op.quantized) {
    form.inputs.resize(parts.size());
    op.quantized = std::make_shared<QuantizedForm>(std::move(form));
  }
  op.inputs = parts;
  if (parts.size() == 1) BecomeView(op);
}

Shape InferGather(const Graph& graph, Op& op) {
  Shape shape = graph.ShapeOf(op.inputs[0]);
  const Shape& taken = graph.ShapeOf(op.inputs[1]);
  int64_t& axis = op.As<Axis>().axis;
  axis = NormalizeAxis(axis, shape.size());
  shape.insert(shape.erase(shape.begin() + axis), taken.begin(), taken.end());
  return shape;
}

void EvaluateGather(const Graph& graph, const Op& op, size_t, HostTensor& result) {
  const HostTensor& data = graph.HostOf(op.inputs[0]);
  const Shape around = AroundAxis(data.shape(), op.As<Axis>().axis);
  const Shape indices = graph.IntsOf(op.inputs[1]);
  int64_t next = 0;
  for (int64_t outer = 0; outer < around[0]; ++outer) {
    for (int64_t index : indices) {
      const int64_t first = (outer * around[1] + NormalizeIndex(index, around[1])) * around[2];
      for (int64_t i = 0; i < around[2]; ++i) result.Set(next++, data.Get(first + i));
    }
  }
}

// Indices that the host knows end up in range, and not negative.
void SimplifyGather(Emitter& e, Op& op) {
  const Graph& graph = e.graph();
  if (!graph.values[op.inputs[1]].host || HasEmptyOperand(graph, op)) return;
  const int64_t extent = graph.ShapeOf(op.inputs[0])[op.As<Axis>().axis];
  const Shape given = graph.IntsOf(op.inputs[1]);
  Shape indices = given;
  bool in_order = graph.CountOf(op.inputs[1]) == extent;
  for (size_t i = 0; i < indices.size(); ++i) {
    indices[i] = NormalizeIndex(indices[i], extent);
    in_order = in_order && indices[i] == static_cast<int64_t>(i);
  }
  if (in_order) return BecomeView(op);
  if (indices == given) return;
  op.inputs[1] =
      e.Constant(HostTensor(DataType::kInt64, graph.ShapeOf(op.inputs[1]), indices.data()));
}

// Its parameter is the shape.
Shape InferExpand(const Graph& graph, Op& op) {
  const Shape target = graph.IntsOf(op.Parameter(0));
  return Broadcast(graph.ShapeOf(op.inputs[0]), target);
}

// Its parameter has the repeats.
Shape InferTile(const Graph& graph, Op& op) {
  Shape shape = graph.ShapeOf(op.inputs[0]);
  const Shape counts = graph.IntsOf(op.Parameter(0));
  if (counts.size() != shape.size()) Fail("repeats ", counts, " do not fit the shape ", shape);
  for (size_t i = 0; i < shape.size(); ++i) shape[i] = ElementCount({counts[i], shape[i]});
  return shape;
}

// Puts a new axis in front of each axis, broadcasts along it, and joins the pairs.
void DecomposeTile(Emitter& e, const Op& op) {
  const Shape input = e.graph().ShapeOf(op.inputs[0]);
  const Shape output = e.graph().ShapeOf(op.output);
  Shape single;
  Shape copies;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    single.insert(single.end(), {1, input[axis]});
    copies.insert(copies.end(), {output[axis] / input[axis], input[axis]});
  }
  ValueId result = e.EmitShaped(single, OpKind::kReshape, {op.inputs[0]});
  result = e.EmitShaped(copies, OpKind::kExpand, {result});
  e.Assign(e.EmitShaped(output, OpKind::kReshape, {result}), op.output);
}

void OutlineTile(Emitter& e, const Op& op) {
  e.Emit(OpKind::kExpand, {e.Emit(OpKind::kReshape, op.inputs)});
}

constexpr Kind kKinds[] = {
    Kind(OpKind::kConcat, InferConcat, kSelects)
        .Inputs(1, kAnyNumber)
        .Evaluated(EvaluateConcat)
        .Simplified(SimplifyConcat)
        .Reordered(Layout::kAllInputs, ReorderAxis),
    Kind(OpKind::kExpand, InferExpand)
        .Evaluated(EvaluateThroughView)
        .Simplified(ViewIfSameCount)
        .Reordered(Layout::kFirstInput),
    Kind(OpKind::kGather, InferGather, kHasIndices)
        .Inputs(2)
        .Evaluated(EvaluateGather)
        .Simplified(SimplifyGather)
        .Reordered(Layout::kFirstInput, ReorderAxis),
    Kind(OpKind::kTile, InferTile, kEvaluatesInParts)
        .Decomposed(DecomposeTile)
        .Outlined(OutlineTile),
    Kind(OpKind::kTranspose, InferTranspose, kSelects)
        .Evaluated(EvaluateThroughView)
        .Simplified(SimplifyTranspose),
};
const KindRegistration kRegistration(kKinds);

}  // namespace
}  // namespace epforge
