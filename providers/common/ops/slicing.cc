// Operations that cut tensors.

#include <algorithm>
#include <numeric>

#include "graph/view.h"
#include "ops/registry.h"
#include "ops/shaped.h"

namespace epforge {
namespace {

SliceRange WholeRange(size_t rank) { return {Shape(rank, 0), Shape(rank, 1)}; }

// The parameters of Slice and of Flip.
enum { kStarts, kEnds, kAxes, kSteps };

// Takes the selected elements in ascending order, whatever the sign of the steps.
Shape InferSelection(const Graph& graph, Op& op) {
  Shape shape = graph.ShapeOf(op.inputs[0]);
  const Shape starts = graph.IntsOf(op.Parameter(kStarts));
  const Shape ends = graph.IntsOf(op.Parameter(kEnds));
  const bool has_steps = op.Parameter(kSteps) != kNoValue;
  const Shape steps = has_steps ? graph.IntsOf(op.Parameter(kSteps)) : Shape(starts.size(), 1);
  if (ends.size() != starts.size() || steps.size() != starts.size() || Contains(steps, 0)) {
    Fail("starts ", starts, ", ends ", ends, " and steps ", steps, " are not a slice");
  }
  const Shape axes = ListedAxes(graph, op.Parameter(kAxes), starts.size(), shape.size());
  SliceRange range = WholeRange(shape.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t extent = shape[axes[i]];
    if (extent == 0) continue;
    const auto place = [extent](int64_t index, int64_t low, int64_t high) {
      return std::clamp(index < 0 ? index + extent : index, low, high);
    };
    const bool forward = steps[i] > 0;
    const int64_t step = std::abs(std::clamp(steps[i], -extent, extent));
    const int64_t start = place(starts[i], 0, forward ? extent : extent - 1);
    // To ORT, either type's greatest number means "as far as it goes", backwards too.
    const bool is_open = ends[i] == INT32_MAX || ends[i] == INT64_MAX;
    const int64_t end = !is_open ? ends[i] : forward ? INT64_MAX : INT64_MIN;
    const int64_t distance =
        forward ? place(end, 0, extent) - start : start - place(end, -1, extent - 1);
    const int64_t count = std::max<int64_t>((distance + step - 1) / step, 0);
    range.starts[axes[i]] = forward ? start : start - (count - 1) * step;
    range.steps[axes[i]] = step;
    shape[axes[i]] = count;
  }
  op.attributes = range;
  return shape;
}

Shape SplitSizes(Shape sizes, int64_t extent, int64_t parts) {
  if (sizes.empty()) {
    sizes.assign(parts, (extent + parts - 1) / parts);
    sizes.back() = extent - sizes[0] * (parts - 1);
  }
  const auto misfits = [extent](int64_t size) { return size < 0 || size > extent; };
  if (static_cast<int64_t>(sizes.size()) != parts ||
      std::any_of(sizes.begin(), sizes.end(), misfits) ||
      std::accumulate(sizes.begin(), sizes.end(), int64_t{0}) != extent) {
    Fail("an extent of ", extent, " cannot be split into ", parts, " parts of sizes ", sizes);
  }
  return sizes;
}

// The shape of one part of a Split, and where it begins.
Shape Locate(const Graph& graph, const Op& op, Part part, SliceRange& range) {
  Shape shape = graph.ShapeOf(op.inputs[0]);
  const int64_t axis = NormalizeAxis(part.axis, shape.size());
  const Shape sizes = SplitSizes(graph.IntsOf(op.Parameter(0)), shape[axis], part.count);
  range = WholeRange(shape.size());
  range.starts[axis] = std::accumulate(sizes.begin(), sizes.begin() + part.index, int64_t{0});
  shape[axis] = sizes[part.index];
  return shape;
}

Shape InferSlice(const Graph& graph, Op& op) {
  if (!std::holds_alternative<Part>(op.attributes)) return InferSelection(graph, op);
  const Part part = op.As<Part>();
  return Locate(graph, op, part, op.attributes.emplace<SliceRange>());
}

bool ReorderSlice(const Graph&, Op& op, const Shape& order) {
  SliceRange& range = op.As<SliceRange>();
  range = {Permuted(range.starts, order), Permuted(range.steps, order)};
  return true;
}

// Reverses the axes along which the Slice before it has negative steps.
Shape InferFlip(const Graph& graph, Op& op) {
  const Shape& shape = graph.ShapeOf(op.inputs[0]);
  const Shape steps = graph.IntsOf(op.Parameter(kSteps));
  const Shape axes = ListedAxes(graph, op.Parameter(kAxes), steps.size(), shape.size());
  Shape reversed;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] < 0 && shape[axes[i]] > 1) reversed.push_back(axes[i]);
  }
  std::sort(reversed.begin(), reversed.end());
  op.attributes = Axes{reversed};
  if (reversed.empty()) BecomeView(op);
  return shape;
}

void DecomposeFlip(Emitter& e, const Op& op) {
  ValueId result = op.inputs[0];
  for (int64_t axis : op.As<Axes>().axes) {
    const int64_t extent = ExtentsOf(e, result)[axis];
    result = Gathered(e, result, axis, Offsets(e, {extent}, {-1}, extent - 1));
  }
  e.Assign(result, op.output);
}

Part PartOf(const Op& split, int64_t index) {
  return {split.As<Axis>().axis, index, static_cast<int64_t>(split.OutputCount())};
}

Shape InferPart(const Graph& graph, const Op& op, size_t output) {
  SliceRange range;
  return Locate(graph, op, PartOf(op, output), range);
}

// Its parameter may list the parts' sizes.
Shape InferSplit(const Graph& graph, Op& op) {
  op.As<Axis>().axis = NormalizeAxis(op.As<Axis>().axis, graph.ShapeOf(op.inputs[0]).size());
  return InferPart(graph, op, 0);
}

void EvaluateSplit(const Graph& graph, const Op& op, size_t output, HostTensor& result) {
  const HostTensor& whole = graph.HostOf(op.inputs[0]);
  const int64_t axis = op.As<Axis>().axis;
  SliceRange range = WholeRange(whole.shape().size());
  for (size_t i = 0; i < output; ++i) range.starts[axis] += graph.ShapeOf(op.Output(i))[axis];
  const View view = View::Slicing(whole.shape(), range, result.shape());
  for (int64_t i = 0; i < result.count(); ++i) result.Set(i, whole.Get(view.Locate(i)));
}

void DecomposeSplit(Emitter& e, const Op& op) {
  for (size_t i = 0; i < op.OutputCount(); ++i) {
    e.Assign(e.Emit(OpKind::kSlice, op.inputs, PartOf(op, i), op.parameters), op.Output(i));
  }
}

constexpr Kind kKinds[] = {
    Kind(OpKind::kFlip, InferFlip)
        .Evaluated(EvaluateThroughView)
        .InParts(DecomposeFlip)
        .Reordered(Layout::kFirstInput, ReorderAxes),
    Kind(OpKind::kSlice, InferSlice, kSelects)
        .Evaluated(EvaluateThroughView)
        .Simplified(ViewIfSameCount)
        .Reordered(Layout::kFirstInput, ReorderSlice),
    Kind(OpKind::kSplit, InferSplit)
        .FurtherOutputs(InferPart)
        .Evaluated(EvaluateSplit)
        .Decomposed(DecomposeSplit),
};
const KindRegistration kRegistration(kKinds);

}  // namespace
}  // namespace epforge
