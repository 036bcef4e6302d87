// Views, and the values that follow from shapes.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ops/registry.h"

namespace epforge {
namespace {

Shape WithoutZeros(Shape shape) {
  shape.erase(std::remove(shape.begin(), shape.end(), 0), shape.end());
  return shape;
}

Shape Targeted(const Shape& input, const Shape& target, bool zero_is_zero) {
  Shape shape = target;
  for (size_t axis = 0; axis < shape.size() && !zero_is_zero; ++axis) {
    if (shape[axis] != 0) continue;
    if (axis >= input.size()) Fail("the shape ", input, " has no axis ", axis, " to copy");
    shape[axis] = input[axis];
  }
  const auto inferred = std::find(shape.begin(), shape.end(), -1);
  if (inferred != shape.end()) {
    *inferred = 1;
    // ONNX forbids a -1 beside a literal 0. ORT infers it from the extents that are not 0.
    const bool skips_zeros = zero_is_zero && Contains(shape, 0);
    const int64_t rest = ElementCount(skips_zeros ? WithoutZeros(shape) : shape);
    const int64_t count = ElementCount(skips_zeros ? WithoutZeros(input) : input);
    if (rest == 0 || count % rest != 0) {
      Fail("the shape ", input, " cannot become ", target);
    }
    *inferred = count / rest;
  }
  return shape;
}

Shape Flattened(const Shape& shape, int64_t axis, bool may_be_rank) {
  const int64_t rank = shape.size();
  if (!may_be_rank || axis != rank) axis = NormalizeAxis(axis, rank);
  return {ElementCount(shape, 0, axis), ElementCount(shape, axis, rank)};
}

Shape Squeezed(const Shape& input, Shape axes) {
  for (int64_t& axis : axes) axis = NormalizeAxis(axis, input.size());
  Shape shape;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const bool drop = axes.empty() ? input[axis] == 1 : Contains(axes, axis);
    if (drop && input[axis] != 1) Fail("axis ", axis, " of ", input, " cannot be squeezed");
    if (!drop) shape.push_back(input[axis]);
  }
  return shape;
}

Shape Unsqueezed(Shape shape, Shape axes) {
  axes = NormalizeAxes(axes, shape.size() + axes.size());
  std::sort(axes.begin(), axes.end());
  for (int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return shape;
}

Shape PerChannel(const Shape& input, const Shape& whole) {
  CheckPerChannel(input, whole);
  Shape shape(std::max<size_t>(whole.size() - 1, 1), 1);
  shape[0] = input[0];
  return shape;
}

Shape Reshaped(const Shape& input, Reshaping form, const Shape& listed) {
  switch (form.rule) {
    case ViewRule::kTarget:
    case ViewRule::kTargetWithZeros:
      return Targeted(input, listed, form.rule == ViewRule::kTargetWithZeros);
    case ViewRule::kFlatten:
    case ViewRule::kRows:
      return Flattened(input, form.axis, form.rule == ViewRule::kFlatten);
    case ViewRule::kSqueeze:
      return Squeezed(input, listed);
    case ViewRule::kUnsqueeze:
      return Unsqueezed(input, listed);
    case ViewRule::kPerChannel:
      return PerChannel(input, listed);
  }
  Fail("its rule for the shape is unknown");
}

Shape InferReshape(const Graph& graph, Op& op) {
  const Shape& input = graph.ShapeOf(op.inputs[0]);
  const auto* form = std::get_if<Reshaping>(&op.attributes);
  Shape output = form ? Reshaped(input, *form, graph.IntsOf(op.Parameter(0))) : input;
  if (ElementCount(output) != ElementCount(input)) {
    Fail("the shape ", input, " cannot become ", output);
  }
  op.attributes = {};
  return output;
}

void EvaluateReshape(const Graph& graph, const Op& op, size_t, HostTensor& result) {
  std::memcpy(result.data(), graph.HostOf(op.inputs[0]).bytes().data(), result.bytes().size());
}

bool ReorderReshape(const Graph& graph, Op& op, const Shape&) {
  return graph.ShapeOf(op.inputs[0]) == graph.ShapeOf(op.output);
}

Shape InferShape(const Graph& graph, Op& op) {
  const int64_t rank = graph.ShapeOf(op.inputs[0]).size();
  AxisRange& axes = op.As<AxisRange>();
  for (int64_t* axis : {&axes.start, &axes.end}) {
    *axis = std::clamp<int64_t>(*axis < 0 ? *axis + rank : *axis, 0, rank);
  }
  return {std::max<int64_t>(axes.end - axes.start, 0)};
}

void EvaluateShape(const Graph& graph, const Op& op, size_t, HostTensor& result) {
  const Shape& shape = graph.ShapeOf(op.inputs[0]);
  for (int64_t i = 0; i < result.count(); ++i) result.Set(i, shape[op.As<AxisRange>().start + i]);
}

Shape InferSize(const Graph&, Op&) { return {}; }

void EvaluateSize(const Graph& graph, const Op& op, size_t, HostTensor& result) {
  result.Set(0, graph.CountOf(op.inputs[0]));
}

// The inputs are the start and the step, which are also parameters, as the limit is.
Shape InferRange(const Graph& graph, Op& op) {
  const auto parameter = [&](size_t i) { return graph.HostOf(op.Parameter(i)).Get(0); };
  const Number start = parameter(0);
  const Number limit = parameter(1);
  const Number delta = parameter(2);
  // ORT counts in double, and more precision would at times give one element fewer.
  const Number steps = kIntegers.Has(graph.TypeOf(op.output))
                           ? (limit - start) / delta
                           : (double(limit) - double(start)) / double(delta);
  if (delta == 0 || !(steps <= kMaxExtent)) {
    Fail("its step is 0, or it has more than ", kMaxExtent, " elements");
  }
  return {static_cast<int64_t>(std::max<Number>(std::ceil(steps), 0))};
}

// Each element is the rounded one before it plus the step, as in ORT and in ONNX's function.
void EvaluateRange(const Graph& graph, const Op& op, size_t, HostTensor& result) {
  const Number delta = graph.HostOf(op.inputs[1]).Get(0);
  result.Set(0, graph.HostOf(op.inputs[0]).Get(0));
  for (int64_t i = 1; i < result.count(); ++i) result.Set(i, result.Get(i - 1) + delta);
}

constexpr Kind kKinds[] = {
    Kind(OpKind::kRange, InferRange, kPlanned).Inputs(2).Evaluated(EvaluateRange),
    Kind(OpKind::kReshape, InferReshape, kAliases | kSelects)
        .Evaluated(EvaluateReshape)
        .Reordered(Layout::kFirstInput, ReorderReshape),
    Kind(OpKind::kShape, InferShape, kPlanned | kMeasures).Evaluated(EvaluateShape),
    Kind(OpKind::kSize, InferSize, kPlanned | kMeasures).Evaluated(EvaluateSize),
};
const KindRegistration kRegistration(kKinds);

}  // namespace
}  // namespace epforge
