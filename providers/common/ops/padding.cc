// Operations that extend the borders of tensors. Vendors' kernels cover few of ONNX's modes, so
// those that repeat elements become gathers by tables.

#include <algorithm>

#include "graph/view.h"
#include "ops/registry.h"

namespace epforge {
namespace {

// The parameters of PadOrCrop.
enum { kPads, kValue, kAxes };

Shape Padded(Shape shape, const Padding& padding) {
  for (size_t i = 0; i < shape.size(); ++i) shape[i] += padding.begin[i] + padding.end[i];
  return shape;
}

Shape InferPad(const Graph& graph, Op& op) {
  return Padded(graph.ShapeOf(op.inputs[0]), op.As<Padding>());
}

void EvaluatePad(const Graph& graph, const Op& op, size_t, HostTensor& result) {
  const HostTensor& input = graph.HostOf(op.inputs[0]);
  const Padding& padding = op.As<Padding>();
  const SliceRange box{padding.begin, Shape(padding.begin.size(), 1)};
  const View inside = View::Slicing(result.shape(), box, input.shape());
  for (int64_t i = 0; i < result.count(); ++i) result.Set(i, padding.value);
  for (int64_t i = 0; i < input.count(); ++i) result.Set(inside.Locate(i), input.Get(i));
}

void SimplifyPad(Emitter& e, Op& op) {
  if (!HasEmptyOperand(e.graph(), op)) return ViewIfSameCount(e, op);
  BecomeFill(e, op, op.As<Padding>().value);
}

bool ReorderPad(const Graph&, Op& op, const Shape& order) {
  Padding& padding = op.As<Padding>();
  padding = {Permuted(padding.begin, order), Permuted(padding.end, order), padding.value};
  return true;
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

Shape InferPadOrCrop(const Graph& graph, Op& op) {
  const Shape& shape = graph.ShapeOf(op.inputs[0]);
  Padding& padding = op.As<Bordering>().padding;
  padding = ReadPads(graph, shape, op.Parameter(kPads), op.Parameter(kAxes));
  const ValueId value = op.Parameter(kValue);
  if (value != kNoValue && graph.CountOf(value) > 0) padding.value = graph.HostOf(value).Get(0);
  return Padded(shape, padding);
}

// The element that a place outside 0 to `extent` repeats.
int64_t BorderSource(BorderMode mode, int64_t place, int64_t extent) {
  if (extent == 0) Fail("an empty axis has nothing to pad with");
  if (mode == BorderMode::kEdge || extent == 1) return std::clamp<int64_t>(place, 0, extent - 1);
  const int64_t period = mode == BorderMode::kWrap ? extent : 2 * (extent - 1);
  const int64_t phase = (place % period + period) % period;
  return phase < extent ? phase : period - phase;
}

// Takes the negative pads off `x`, and leaves the others in `padding`.
ValueId Crop(Emitter& e, ValueId x, Padding& padding) {
  Shape shape = e.graph().ShapeOf(x);
  SliceRange range{Shape(shape.size()), Shape(shape.size(), 1)};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t before = std::max<int64_t>(-padding.begin[axis], 0);
    const int64_t after = std::max<int64_t>(-padding.end[axis], 0);
    range.starts[axis] = before;
    shape[axis] -= before + after;
    padding.begin[axis] += before;
    padding.end[axis] += after;
  }
  return shape == e.graph().ShapeOf(x) ? x : e.EmitShaped(shape, OpKind::kSlice, {x}, range);
}

void DecomposePadOrCrop(Emitter& e, const Op& op) {
  auto [mode, padding] = op.As<Bordering>();
  ValueId result = Crop(e, op.inputs[0], padding);
  if (mode == BorderMode::kConstant) {
    e.Assign(e.Emit(OpKind::kPad, {result}, padding), op.output);
    return;
  }
  for (int64_t axis : AxesFrom(0, padding.begin.size())) {
    if (padding.begin[axis] == 0 && padding.end[axis] == 0) continue;
    const int64_t extent = e.graph().ShapeOf(result)[axis];
    Shape sources;
    for (int64_t place = -padding.begin[axis]; place < extent + padding.end[axis]; ++place) {
      sources.push_back(BorderSource(mode, place, extent));
    }
    result = e.Emit(OpKind::kGather, {result, e.Ints(sources)}, Axis{axis});
  }
  e.Assign(result, op.output);
}

void OutlinePadOrCrop(Emitter& e, const Op& op) {
  if (MayBeNegative(e.graph(), op.Parameter(kPads))) e.Emit(OpKind::kSlice, op.inputs);
  if (op.As<Bordering>().mode == BorderMode::kConstant) {
    e.Emit(OpKind::kPad, op.inputs, Padding{});
  } else {
    e.Emit(OpKind::kGather, {op.inputs[0], e.Ints({})}, Axis{});
  }
}

constexpr Kind kKinds[] = {
    Kind(OpKind::kPad, InferPad)
        .Evaluated(EvaluatePad)
        .Simplified(SimplifyPad)
        .Reordered(Layout::kFirstInput, ReorderPad),
    Kind(OpKind::kPadOrCrop, InferPadOrCrop, kEvaluatesInParts)
        .Decomposed(DecomposePadOrCrop)
        .Outlined(OutlinePadOrCrop),
};
const KindRegistration kRegistration(kKinds);

}  // namespace
}  // namespace epforge
