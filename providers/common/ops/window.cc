// Convolutions and pools. Where ORT departs from ONNX's text they follow it: docs/semantics.md.

#include <algorithm>

#include "ops/registry.h"

namespace epforge {
namespace {

// A negative total is halved towards zero.
int64_t LeadingShare(int64_t total, AutoPad auto_pad) {
  return (auto_pad == AutoPad::kSameLower ? total + 1 : total) / 2;
}

int64_t CeilDivide(int64_t a, int64_t b) { return (a + b - 1) / b; }

const Shape& ImageShape(const Graph& graph, ValueId image, const Window& window) {
  const Shape& shape = graph.ShapeOf(image);
  const size_t axes = window.kernel.size();
  if (shape.size() != axes + 2) Fail("the input ", shape, " does not have ", axes, " spatial axes");
  return shape;
}

bool IsDilated(const Window& window) { return window.dilations != Shape(window.kernel.size(), 1); }

// The windows along one axis. A negative pad crops.
struct Placement {
  int64_t begin;
  int64_t end;
  int64_t count;
};

Placement Place(const Window& window, bool convolves, size_t axis, int64_t extent) {
  const int64_t stride = window.strides[axis];
  int64_t begin = window.pads_begin[axis];
  int64_t end = window.pads_end[axis];
  if (window.auto_pad != AutoPad::kNone) {
    const int64_t total = (CeilDivide(extent, stride) - 1) * stride + window.Span(axis) - extent;
    // ORT shares out one less of a Conv's negative total than of a pool's.
    begin = LeadingShare(total + (convolves && total < 0), window.auto_pad);
    // It rejects a dilated Conv, so the text stands there, and nothing is cropped.
    if (convolves && IsDilated(window)) begin = std::max<int64_t>(begin, 0);
    end = total - begin;
  }
  const int64_t travel = extent + begin + end - window.Span(axis);
  // Dividing towards zero gives a pool one window, or none, where the input is too small for it.
  int64_t count = (window.ceil_mode && travel > 0 ? travel + stride - 1 : travel) / stride + 1;
  if (count < 0 || (convolves && travel < 0 && window.auto_pad == AutoPad::kNone)) {
    Fail("the kernel ", window.kernel, " is larger than the padded input");
  }
  // Rounding up must not add a window that starts in the trailing pad.
  if (window.ceil_mode && count > 0 && (count - 1) * stride >= extent + begin) --count;
  return {begin, end, count};
}

// The output's shape, with the input's channels. A leading pad may be left negative.
Shape Slide(Shape shape, Window& window, bool convolves) {
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    const Placement placement = Place(window, convolves, axis, shape[axis + 2]);
    window.pads_begin[axis] = placement.begin;
    window.pads_end[axis] = std::max<int64_t>(placement.end, 0);
    shape[axis + 2] = placement.count;
  }
  return shape;
}

Shape Spread(Shape shape, Window& window) {
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    const int64_t extent = shape[axis + 2];
    const int64_t stride = window.strides[axis];
    const int64_t full =
        ElementCount({extent, stride}) - stride + window.Span(axis) + window.output_padding[axis];
    if (window.auto_pad != AutoPad::kNone) {
      // With a long stride, ORT's output is shorter than the text's `extent * stride`.
      const int64_t total = std::max<int64_t>(full - extent * stride, 0);
      window.pads_begin[axis] = LeadingShare(total, window.auto_pad);
      window.pads_end[axis] = total - window.pads_begin[axis];
    }
    shape[axis + 2] = full - window.pads_begin[axis] - window.pads_end[axis];
  }
  return shape;
}

Shape InferConvolution(const Graph& graph, Op& op) {
  Window& window = op.As<Window>();
  const Shape& input = ImageShape(graph, op.inputs[0], window);
  const Shape& weight = graph.ShapeOf(op.inputs[1]);
  const bool transposed = op.kind == OpKind::kConvTranspose;
  if (weight.size() != input.size() || weight[0] % window.groups != 0 ||
      input[1] != (transposed ? weight[0] : weight[1] * window.groups)) {
    Fail("the weight ", weight, " in ", window.groups, " groups does not fit the input ", input);
  }
  window.kernel.assign(weight.begin() + 2, weight.end());
  Shape output = transposed ? Spread(input, window) : Slide(input, window, /*convolves=*/true);
  output[1] = transposed ? weight[1] * window.groups : weight[0];
  if (op.inputs.size() > 2 && graph.ShapeOf(op.inputs[2]) != Shape{output[1]}) {
    Fail("the bias ", graph.ShapeOf(op.inputs[2]), " does not fit ", output[1], " channels");
  }
  return output;
}

Shape InferPool(const Graph& graph, Op& op) {
  Window& window = op.As<Window>();
  const Shape& input = ImageShape(graph, op.inputs[0], window);
  Shape output = Slide(input, window, /*convolves=*/false);
  for (size_t axis = 0; window.counts_overhang && axis < window.kernel.size(); ++axis) {
    const int64_t covered = std::max<int64_t>(window.pads_begin[axis] + input[axis + 2], 0);
    window.pads_end[axis] = std::max(window.pads_end[axis], window.Span(axis) - covered);
  }
  return output;
}

// Whether SAME padding can be so negative that the first window begins inside the image.
bool MayCrop(const Op& op) {
  const Window& window = op.As<Window>();
  if (window.auto_pad == AutoPad::kNone || op.kind == OpKind::kConvTranspose) return false;
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    const int64_t gap = window.strides[axis] - std::max<int64_t>(window.kernel[axis], 1);
    if (gap >= (op.kind == OpKind::kConv ? 3 : 2)) return true;
  }
  return false;
}

// Cuts off what a negative leading pad takes from the image, so that no kernel sees one.
void Crop(Emitter& e, Op& op) {
  Shape& pads = op.As<Window>().pads_begin;
  Shape shape = e.graph().ShapeOf(op.inputs[0]);
  SliceRange range{Shape(shape.size(), 0), Shape(shape.size(), 1)};
  for (size_t axis = 0; axis < pads.size(); ++axis) {
    range.starts[axis + 2] = std::clamp<int64_t>(-pads[axis], 0, shape[axis + 2]);
    shape[axis + 2] -= range.starts[axis + 2];
    pads[axis] = std::max<int64_t>(pads[axis], 0);
  }
  if (shape == e.graph().ShapeOf(op.inputs[0])) return;
  op.inputs[0] = e.EmitShaped(shape, OpKind::kSlice, {op.inputs[0]}, range);
}

// Zeros take the place of an empty image, which leaves the bias to the kernel.
void SimplifyConvolution(Emitter& e, Op& op) {
  Crop(e, op);
  const Graph& graph = e.graph();
  if (!HasEmptyOperand(graph, op)) return;
  const DataType type = graph.TypeOf(op.inputs[0]);
  const bool transposed = op.kind == OpKind::kConvTranspose;
  Window& window = op.As<Window>();
  Shape image = graph.ShapeOf(op.inputs[0]);
  if (image[1] == 0) {
    image[1] = window.groups;
    Shape weight = graph.ShapeOf(op.inputs[1]);
    weight[transposed ? 0 : 1] = transposed ? window.groups : 1;
    op.inputs[1] = e.Constant(HostTensor(type, weight));
  }
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    if (image[axis + 2] > 0) continue;
    image[axis + 2] = 1;
    if (transposed) {
      window.pads_end[axis] += window.strides[axis];
    } else {
      --(window.pads_end[axis] > 0 ? window.pads_end : window.pads_begin)[axis];
    }
  }
  const Quantization* quantization = op.QuantizationOf(0);
  const Number zero = quantization ? quantization->zero_points[0] : 0;
  op.inputs[0] =
      e.Constant(HostTensor::Of(type, image, std::vector<Number>(ElementCount(image), zero)));
}

// Whether an average's dilated window can step over a small image, from one pad into the other.
bool MayMissImage(const Op& op) {
  const Window& window = op.As<Window>();
  if (op.kind != OpKind::kAveragePool || window.count_pads) return false;
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    if (window.pads_begin[axis] > 0 && window.dilations[axis] > 1) return true;
  }
  return false;
}

// Which windows meet the image, over the output's spatial axes. Nothing if all of them do.
std::optional<HostTensor> WindowsThatMeet(const Graph& graph, const Op& op) {
  const Window& window = op.As<Window>();
  const Shape& input = graph.ShapeOf(op.inputs[0]);
  const Shape& output = graph.ShapeOf(op.output);
  std::vector<std::vector<bool>> misses;
  bool any = false;
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    misses.emplace_back(output[axis + 2]);
    const int64_t step = window.dilations[axis];
    for (int64_t i = 0; i < output[axis + 2]; ++i) {
      const int64_t lead = window.pads_begin[axis] - i * window.strides[axis];
      if (lead <= 0) break;
      if (CeilDivide(lead, step) * step - lead >= input[axis + 2]) misses[axis][i] = any = true;
    }
  }
  if (!any) return std::nullopt;
  HostTensor meets(DataType::kBool, Shape(output.begin() + 2, output.end()));
  const Shape strides = ContiguousStrides(meets.shape());
  for (int64_t i = 0; i < meets.count(); ++i) {
    bool missed = false;
    for (size_t axis = 0; axis < misses.size(); ++axis) {
      missed = missed || misses[axis][i / strides[axis] % output[axis + 2]];
    }
    meets.Set(i, !missed);
  }
  return meets;
}

// ORT's average of no elements is 0, where a kernel divides 0 by 0.
void SimplifyPool(Emitter& e, Op& op) {
  Crop(e, op);
  if (!MayMissImage(op) || HasEmptyOperand(e.graph(), op)) return;
  std::optional<HostTensor> meets = WindowsThatMeet(e.graph(), op);
  if (!meets) return;
  const ValueId zero = e.Scalar(e.graph().TypeOf(op.output), 0);
  op.Become(OpKind::kWhere, {e.Constant(std::move(*meets)), e.EmitCopy(op), zero});
}

void OutlineWindow(Emitter& e, const Op& op) {
  const ValueId image = op.inputs[0];
  if (MayCrop(op)) e.Emit(OpKind::kSlice, {image});
  if (MayMissImage(op)) e.Emit(OpKind::kWhere, {e.Scalar(DataType::kBool, 1), image, image});
}

bool ReorderWindow(const Graph&, Op& op, const Shape&) {
  op.As<Window>().channels_last = true;
  return true;
}

constexpr Kind Convolution(OpKind kind) {
  return Kind(kind, InferConvolution, kHasWeights)
      .Inputs(2, 3)
      .Simplified(SimplifyConvolution)
      .Outlined(OutlineWindow)
      .Reordered(Layout::kImage, ReorderWindow);
}

constexpr Kind Pool(OpKind kind, Trait trait) {
  return Kind(kind, InferPool, trait)
      .Simplified(SimplifyPool)
      .Outlined(OutlineWindow)
      .Reordered(Layout::kImage, ReorderWindow);
}

constexpr Kind kKinds[] = {
    Convolution(OpKind::kConv),
    Convolution(OpKind::kConvTranspose),
    Pool(OpKind::kAveragePool, kNoTraits),
    Pool(OpKind::kMaxPool, kSelects),
};
const KindRegistration kRegistration(kKinds);

}  // namespace
}  // namespace epforge
