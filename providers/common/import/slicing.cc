// Operators that cut tensors or extend their borders.

#include <algorithm>
#include <numeric>

#include "import/registry.h"

namespace epforge {
namespace {

SliceRange WholeRange(size_t rank) { return {Shape(rank, 0), Shape(rank, 1)}; }

// The axes that a list of `count` entries speaks of.
Shape ListedAxes(const Graph& graph, ValueId listed, size_t count, size_t rank) {
  Shape axes = listed == kNoValue ? AxesFrom(0, count) : graph.IntsOf(listed);
  if (axes.size() != count) Fail("axes ", axes, " should have ", count, " entries");
  return NormalizeAxes(axes, rank);
}

struct SliceParameters {
  ValueId starts, ends, axes, steps;
};

// Takes the selected elements in ascending order, whatever the sign of the steps.
Shape ResolveSlice(const Graph& graph, Op& op, const SliceParameters& given) {
  Shape shape = graph.ShapeOf(op.inputs[0]);
  const Shape starts = graph.IntsOf(given.starts);
  const Shape ends = graph.IntsOf(given.ends);
  const Shape steps = given.steps == kNoValue ? Shape(starts.size(), 1) : graph.IntsOf(given.steps);
  if (ends.size() != starts.size() || steps.size() != starts.size() || Contains(steps, 0)) {
    Fail("starts ", starts, ", ends ", ends, " and steps ", steps, " are not a slice");
  }
  const Shape axes = ListedAxes(graph, given.axes, starts.size(), shape.size());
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

Shape ResolveReversal(const Graph& graph, Op& op, const SliceParameters& given) {
  const Shape& shape = graph.ShapeOf(op.inputs[0]);
  const Shape steps = graph.IntsOf(given.steps);
  const Shape axes = ListedAxes(graph, given.axes, steps.size(), shape.size());
  Shape reversed;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] < 0 && shape[axes[i]] > 1) reversed.push_back(axes[i]);
  }
  std::sort(reversed.begin(), reversed.end());
  op.attributes = Axes{reversed};
  if (reversed.empty()) op.Become(OpKind::kReshape, op.inputs);
  return shape;
}

bool MayBeNegative(const Graph& graph, ValueId list) {
  if (list == kNoValue) return false;
  if (!graph.values[list].host) return true;
  const Shape entries = graph.IntsOf(list);
  return std::any_of(entries.begin(), entries.end(), [](int64_t entry) { return entry < 0; });
}

void ImportSlice(Builder& b) {
  const SliceParameters given{b.Parameter(1, "starts"), b.Parameter(2, "ends"),
                              b.Parameter(3, "axes"), b.Parameter(4)};
  ValueId result = b.Emit(OpKind::kSlice, {b.Input(0)}, [given](const Graph& graph, Op& op) {
    return ResolveSlice(graph, op, given);
  });
  if (MayBeNegative(b.graph(), given.steps)) {
    result = b.Emit(OpKind::kFlip, {result}, [given](const Graph& graph, Op& op) {
      return ResolveReversal(graph, op, given);
    });
  }
  b.SetOutput(result);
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

void ImportSplit(Builder& b) {
  const ValueId x = b.Input(0);
  const ValueId listed = b.Parameter(1, "split");
  const int64_t given_axis = b.node().Int("axis", 0);
  const size_t parts = b.node().outputs.size();
  for (size_t part = 0; part < parts; ++part) {
    const auto resolve = [=](const Graph& graph, Op& op) {
      Shape shape = graph.ShapeOf(x);
      const size_t axis = NormalizeAxis(given_axis, shape.size());
      const Shape sizes = SplitSizes(graph.IntsOf(listed), shape[axis], parts);
      SliceRange range = WholeRange(shape.size());
      range.starts[axis] = std::accumulate(sizes.begin(), sizes.begin() + part, int64_t{0});
      op.attributes = range;
      shape[axis] = sizes[part];
      return shape;
    };
    b.SetOutput(b.Emit(OpKind::kSlice, {x}, resolve), part);
  }
}

// ONNX's pads for every axis of `shape`. Negative ones crop.
Padding ReadPads(const Graph& graph, const Shape& shape, ValueId listed, ValueId listed_axes) {
  const Shape pads = graph.IntsOf(listed);
  const size_t count = listed_axes == kNoValue ? shape.size() : graph.CountOf(listed_axes);
  if (pads.size() != 2 * count) Fail("pads ", pads, " do not fit the shape ", shape);
  const Shape axes = ListedAxes(graph, listed_axes, count, shape.size());
  Padding padding{Shape(shape.size(), 0), Shape(shape.size(), 0)};
  for (size_t i = 0; i < count; ++i) {
    const int64_t extent = shape[axes[i]];
    const int64_t begin = pads[i];
    const int64_t end = pads[count + i];
    if (std::min(begin, end) < -kMaxExtent || std::max(begin, end) > kMaxExtent ||
        begin + end < -extent) {
      Fail("pads ", pads, " are out of range for the shape ", shape);
    }
    // A crop that takes the whole axis goes on into the other side's pad.
    const int64_t excess_begin = std::max<int64_t>(-begin - extent, 0);
    const int64_t excess_end = std::max<int64_t>(-end - extent, 0);
    padding.begin[axes[i]] = begin + excess_begin - excess_end;
    padding.end[axes[i]] = end + excess_end - excess_begin;
  }
  return padding;
}

// The element that a place outside 0 to `extent` repeats.
int64_t BorderSource(const std::string& mode, int64_t place, int64_t extent) {
  if (extent == 0) Fail("an empty axis has nothing to pad with");
  if (mode == "edge" || extent == 1) return std::clamp<int64_t>(place, 0, extent - 1);
  const int64_t period = mode == "wrap" ? extent : 2 * (extent - 1);
  const int64_t phase = (place % period + period) % period;
  return phase < extent ? phase : period - phase;
}

using PadRule = std::function<Padding(const Graph&)>;

ValueId RepeatBorder(Builder& b, ValueId x, size_t axis, const PadRule& pads) {
  const std::string mode = b.node().String("mode", "");
  const ValueId sources = b.Constant(DataType::kInt64, [=](const Graph& graph) {
    const Padding padding = pads(graph);
    const int64_t extent = graph.ShapeOf(x).at(axis);
    Shape output = graph.ShapeOf(x);
    for (size_t later = axis; later < output.size(); ++later) {
      output[later] += padding.begin[later] + padding.end[later];
    }
    const bool reads = ElementCount(output) > 0;
    Shape indices(output[axis]);
    for (int64_t i = 0; reads && i < output[axis]; ++i) {
      indices[i] = BorderSource(mode, i - padding.begin[axis], extent);
    }
    return HostTensor::OfInts(indices);
  });
  return b.Take(x, axis, sources);
}

void ImportPad(Builder& b) {
  const ValueId x = b.Input(0);
  const ValueId listed = b.Parameter(1, "pads");
  const ValueId value = b.Parameter(2, "value");
  const ValueId axes = b.Parameter(3);
  ValueId result = b.Emit(OpKind::kSlice, {x}, [=](const Graph& graph, Op& op) {
    Shape shape = graph.ShapeOf(x);
    const Padding padding = ReadPads(graph, shape, listed, axes);
    SliceRange range = WholeRange(shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      range.starts[axis] = std::max<int64_t>(-padding.begin[axis], 0);
      shape[axis] -= range.starts[axis] + std::max<int64_t>(-padding.end[axis], 0);
    }
    op.attributes = range;
    return shape;
  });
  const PadRule outward = [=](const Graph& graph) {
    Padding padding = ReadPads(graph, graph.ShapeOf(x), listed, axes);
    for (Shape* side : {&padding.begin, &padding.end}) {
      for (int64_t& pad : *side) pad = std::max<int64_t>(pad, 0);
    }
    if (value != kNoValue && graph.CountOf(value) > 0) padding.value = graph.HostOf(value).Get(0);
    return padding;
  };

  const std::string mode = b.node().String("mode", "constant");
  if (mode == "constant") {
    result = b.Emit(OpKind::kPad, {result}, [outward](const Graph& graph, Op& op) {
      Shape shape = graph.ShapeOf(op.inputs[0]);
      const Padding& padding = op.attributes.emplace<Padding>(outward(graph));
      for (size_t i = 0; i < shape.size(); ++i) shape[i] += padding.begin[i] + padding.end[i];
      return shape;
    });
  } else if (mode == "edge" || mode == "reflect" || mode == "wrap") {
    const std::optional<size_t> rank = b.graph().RankOf(x);
    if (!rank) Refuse("the mode ", mode, " needs an input of known rank");
    for (size_t axis = 0; axis < *rank; ++axis) result = RepeatBorder(b, result, axis, outward);
  } else {
    Refuse("the mode ", mode, " is unknown");
  }
  b.SetOutput(result);
}

constexpr Importer kImporters[] = {
    {"Pad", OpKind::kPad, ImportPad},
    {"Slice", OpKind::kSlice, ImportSlice},
    {"Split", OpKind::kSlice, ImportSplit},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
