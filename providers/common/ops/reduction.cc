// Reductions, running sums, ArgMax and ArgMin.

#include "graph/view.h"
#include "ops/registry.h"
#include "ops/shaped.h"

namespace epforge {
namespace {

Shape InferReduction(const Graph& graph, Op& op) {
  const Shape& input = graph.ShapeOf(op.inputs[0]);
  Reduction form = op.As<Reduction>();
  if (form.first_axis < 0) form.first_axis = NormalizeAxis(form.first_axis, input.size());
  Shape given = graph.IntsOf(op.Parameter(0));
  for (int64_t& axis : given) axis = NormalizeAxis(axis, input.size());
  Shape axes;
  Shape output;
  for (int64_t axis : AxesFrom(0, input.size())) {
    const bool reduced = given.empty() ? axis >= form.first_axis : Contains(given, axis);
    if (reduced) axes.push_back(axis);
    if (!reduced || !form.drops_axes) output.push_back(reduced ? 1 : input[axis]);
  }
  op.attributes = Axes{axes};
  return output;
}

// Its parameter has one axis.
Shape InferArgExtreme(const Graph& graph, Op& op) {
  Shape output = InferReduction(graph, op);
  op.attributes = Axis{op.As<Axes>().axes.at(0)};
  return output;
}

template <Number kOfNothing(DataType)>
void SimplifyReduction(Emitter& e, Op& op) {
  if (!HasEmptyOperand(e.graph(), op)) return ViewIfSameCount(e, op);
  BecomeFill(e, op, kOfNothing(e.graph().TypeOf(op.output)));
}

Number Zero(DataType) { return 0; }

// Integers wrap around, as in a kernel.
void EvaluateSum(const Graph& graph, const Op& op, size_t, HostTensor& result) {
  const HostTensor& terms = graph.HostOf(op.inputs[0]);
  Shape kept = terms.shape();
  for (int64_t axis : op.As<Axes>().axes) kept[axis] = 1;
  const View view = View::Broadcasting(kept, terms.shape());
  std::vector<uint64_t> sums(result.count());
  for (int64_t i = 0; i < terms.count(); ++i) {
    sums[sums.size() == 1 ? 0 : view.Locate(i)] += static_cast<int64_t>(terms.Get(i));
  }
  for (int64_t i = 0; i < result.count(); ++i) result.Set(i, static_cast<int64_t>(sums[i]));
}

// Multiplies one half by the other, until one element is left.
void DecomposeProduct(Emitter& e, const Op& op) {
  const Shape input = ExtentsOf(e, op.inputs[0]);
  const Shape output = ExtentsOf(e, op.output);
  Shape order = op.As<Axes>().axes;
  int64_t count = ElementCount(Permuted(input, order));
  if (count == 0) return void(e.Assign(Expanded(e, e.Like(op.output, 1), output), op.output));
  for (int64_t axis : AxesFrom(0, input.size())) {
    if (!Contains(order, axis)) order.push_back(axis);
  }
  ValueId rows = Viewed(e, Transposed(e, op.inputs[0], order), {count, ElementCount(output)});
  for (; count > 1; count -= count / 2) {
    const int64_t half = count / 2;
    const ValueId first = Sliced(e, rows, 0, 0, half);
    const ValueId products = e.Mul(first, Sliced(e, rows, 0, half, half));
    rows = count % 2 == 0
               ? products
               : e.Emit(OpKind::kConcat, {products, Sliced(e, rows, 0, count - 1, 1)}, Axis{0});
  }
  e.Assign(Viewed(e, rows, output), op.output);
}

// Its parameter is the axis.
Shape InferCumSum(const Graph& graph, Op& op) {
  const Shape& shape = graph.ShapeOf(op.inputs[0]);
  const Shape axes = graph.IntsOf(op.Parameter(0));
  if (axes.size() != 1) Fail("it needs one axis, not ", axes);
  op.As<Scanning>().axis = NormalizeAxis(axes[0], shape.size());
  return shape;
}

// Each round doubles the stretch that an element holds the sum of.
void DecomposeCumSum(Emitter& e, const Op& op) {
  const Scanning form = op.As<Scanning>();
  const int64_t extent = ExtentsOf(e, op.output)[form.axis];
  const auto shifted = [&](ValueId value, int64_t by) {
    const int64_t after = form.reverse ? by : 0;
    return Padded(e, Sliced(e, value, form.axis, after, extent - by), form.axis, by - after, after);
  };
  ValueId sums = form.exclusive ? shifted(op.inputs[0], 1) : op.inputs[0];
  for (int64_t by = 1; by < extent; by *= 2) sums = e.Add(sums, shifted(sums, by));
  e.Assign(sums, op.output);
}

constexpr Kind Reducing(OpKind kind, Definition::Simplify* simplify) {
  return Kind(kind, InferReduction)
      .Simplified(simplify)
      .Reordered(Layout::kFirstInput, ReorderAxes);
}

constexpr Kind kKinds[] = {
    Kind(OpKind::kArgMax, InferArgExtreme).Reordered(Layout::kFirstInput, ReorderAxis),
    Kind(OpKind::kArgMin, InferArgExtreme).Reordered(Layout::kFirstInput, ReorderAxis),
    Kind(OpKind::kCumSum, InferCumSum).InParts(DecomposeCumSum),
    Kind(OpKind::kReduceProd, InferReduction, kEvaluatesInParts).InParts(DecomposeProduct),
    Reducing(OpKind::kReduceMax, SimplifyReduction<Lowest>),
    // ONNX leaves the mean of nothing undefined, and ORT gives 0.
    Reducing(OpKind::kReduceMean, SimplifyReduction<Zero>),
    Reducing(OpKind::kReduceMin, SimplifyReduction<Highest>),
    Reducing(OpKind::kReduceSum, SimplifyReduction<Zero>).Counted(EvaluateSum),
};
const KindRegistration kRegistration(kKinds);

}  // namespace
}  // namespace epforge
