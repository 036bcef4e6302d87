// Convolutions and pools. Where ORT departs from ONNX's text they follow it: docs/semantics.md.

#include <algorithm>

#include "import/registry.h"

namespace epforge {
namespace {

// Far beyond any network, and low enough that no product of two overflows.
constexpr int64_t kMaxWindowAttribute = int64_t{1} << 24;

enum class AutoPad { kNone, kSameUpper, kSameLower };

AutoPad ReadAutoPad(const Node& node) {
  const std::string mode = node.String("auto_pad", "NOTSET");
  if (mode == "SAME_UPPER") return AutoPad::kSameUpper;
  if (mode == "SAME_LOWER") return AutoPad::kSameLower;
  if (mode != "NOTSET" && mode != "VALID") Refuse("auto_pad ", mode, " is unknown");
  return AutoPad::kNone;
}

Shape ReadList(const Node& node, std::string_view name, size_t size, int64_t least) {
  Shape list = node.Ints(name, Shape(size, least));
  const auto invalid = [&](int64_t entry) { return entry < least || entry > kMaxWindowAttribute; };
  if (list.size() != size || std::any_of(list.begin(), list.end(), invalid)) {
    Refuse(name, " ", list, " is not valid");
  }
  return list;
}

Window ReadWindow(const Node& node, size_t axes) {
  Window window;
  window.kernel = ReadList(node, "kernel_shape", axes, 1);
  window.strides = ReadList(node, "strides", axes, 1);
  window.dilations = ReadList(node, "dilations", axes, 1);
  window.output_padding = ReadList(node, "output_padding", axes, 0);
  const Shape pads = ReadList(node, "pads", 2 * axes, 0);
  if (node.String("auto_pad", "NOTSET") != "NOTSET" && pads != Shape(2 * axes, 0)) {
    Refuse("it has both pads and auto_pad");
  }
  window.pads_begin.assign(pads.begin(), pads.begin() + axes);
  window.pads_end.assign(pads.begin() + axes, pads.end());
  window.groups = node.Int("group", 1);
  if (window.groups < 1 || window.groups > kMaxWindowAttribute) Refuse("group is not valid");
  window.count_pads = node.Int("count_include_pad", 0);
  return window;
}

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

// How a Conv or a pool moves its window over `image`.
struct Sliding {
  OpKind kind;
  ValueId image;
  AutoPad auto_pad;
  bool ceil_mode = false;
};

// The windows along one axis. A negative pad crops.
struct Placement {
  int64_t begin;
  int64_t end;
  int64_t count;
};

Placement Place(const Sliding& sliding, const Window& window, size_t axis, int64_t extent) {
  const bool convolves = sliding.kind == OpKind::kConv;
  const int64_t stride = window.strides[axis];
  int64_t begin = window.pads_begin[axis];
  int64_t end = window.pads_end[axis];
  if (sliding.auto_pad != AutoPad::kNone) {
    const int64_t total = (CeilDivide(extent, stride) - 1) * stride + window.Span(axis) - extent;
    // ORT shares out one less of a Conv's negative total than of a pool's.
    begin = LeadingShare(total + (convolves && total < 0), sliding.auto_pad);
    // It rejects a dilated Conv, so the text stands there, and nothing is cropped.
    if (convolves && IsDilated(window)) begin = std::max<int64_t>(begin, 0);
    end = total - begin;
  }
  const int64_t travel = extent + begin + end - window.Span(axis);
  // Dividing towards zero gives a pool one window, or none, where the input is too small for it.
  int64_t count = (sliding.ceil_mode && travel > 0 ? travel + stride - 1 : travel) / stride + 1;
  if (count < 0 || (convolves && travel < 0 && sliding.auto_pad == AutoPad::kNone)) {
    Fail("the kernel ", window.kernel, " is larger than the padded input");
  }
  // Rounding up must not add a window that starts in the trailing pad.
  if (sliding.ceil_mode && count > 0 && (count - 1) * stride >= extent + begin) --count;
  return {begin, end, count};
}

// The output's shape, with the input's channels.
Shape Slide(const Graph& graph, const Sliding& sliding, Window& window) {
  Shape shape = ImageShape(graph, sliding.image, window);
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    const Placement placement = Place(sliding, window, axis, shape[axis + 2]);
    window.pads_begin[axis] = std::max<int64_t>(placement.begin, 0);
    window.pads_end[axis] = std::max<int64_t>(placement.end, 0);
    shape[axis + 2] = placement.count;
  }
  return shape;
}

// Whether SAME padding can be so negative that the first window begins inside the image.
bool MayCrop(const Sliding& sliding, const Window& window) {
  if (sliding.auto_pad == AutoPad::kNone) return false;
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    const int64_t gap = window.strides[axis] - std::max<int64_t>(window.kernel[axis], 1);
    if (gap >= (sliding.kind == OpKind::kConv ? 3 : 2)) return true;
  }
  return false;
}

// The image without what a negative leading pad takes from it, so that no kernel sees one.
ValueId Cropped(Builder& b, const Sliding& sliding, const Window& declared) {
  if (!MayCrop(sliding, declared)) return sliding.image;
  const ValueId weight = sliding.kind == OpKind::kConv ? b.Input(1) : kNoValue;
  return b.Emit(OpKind::kSlice, {sliding.image}, [=](const Graph& graph, Op& op) {
    Window window = declared;
    if (weight != kNoValue) {
      const Shape& filters = ImageShape(graph, weight, window);
      window.kernel.assign(filters.begin() + 2, filters.end());
    }
    Shape shape = ImageShape(graph, sliding.image, window);
    SliceRange range{Shape(shape.size(), 0), Shape(shape.size(), 1)};
    for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
      const int64_t begin = Place(sliding, window, axis, shape[axis + 2]).begin;
      range.starts[axis + 2] = std::clamp<int64_t>(-begin, 0, shape[axis + 2]);
      shape[axis + 2] -= range.starts[axis + 2];
    }
    op.attributes = range;
    return shape;
  });
}

Shape Spread(Shape shape, Window& window, AutoPad auto_pad) {
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    const int64_t extent = shape[axis + 2];
    const int64_t stride = window.strides[axis];
    const int64_t full =
        ElementCount({extent, stride}) - stride + window.Span(axis) + window.output_padding[axis];
    if (auto_pad != AutoPad::kNone) {
      // With a long stride, ORT's output is shorter than the text's `extent * stride`.
      const int64_t total = std::max<int64_t>(full - extent * stride, 0);
      window.pads_begin[axis] = LeadingShare(total, auto_pad);
      window.pads_end[axis] = total - window.pads_begin[axis];
    }
    shape[axis + 2] = full - window.pads_begin[axis] - window.pads_end[axis];
  }
  return shape;
}

Shape ResolveConvolution(const Graph& graph, Op& op, const Sliding& sliding) {
  Window& window = op.As<Window>();
  const Shape& input = ImageShape(graph, sliding.image, window);
  const Shape& weight = graph.ShapeOf(op.inputs[1]);
  const bool transposed = op.kind == OpKind::kConvTranspose;
  if (weight.size() != input.size() || weight[0] % window.groups != 0 ||
      input[1] != (transposed ? weight[0] : weight[1] * window.groups)) {
    Fail("the weight ", weight, " in ", window.groups, " groups does not fit the input ", input);
  }
  window.kernel.assign(weight.begin() + 2, weight.end());
  Shape output =
      transposed ? Spread(input, window, sliding.auto_pad) : Slide(graph, sliding, window);
  output[1] = transposed ? weight[1] * window.groups : weight[0];
  if (op.inputs.size() > 2 && graph.ShapeOf(op.inputs[2]) != Shape{output[1]}) {
    Fail("the bias ", graph.ShapeOf(op.inputs[2]), " does not fit ", output[1], " channels");
  }
  return output;
}

// The kernel's extents as far as they are known before a run.
Shape DeclaredKernel(const Builder& b) {
  if (b.node().Find("kernel_shape")) return b.node().Ints("kernel_shape");
  const std::optional<Shape>& weight = b.graph().values[b.Input(1)].shape;
  if (weight && weight->size() > 2) return Shape(weight->begin() + 2, weight->end());
  const size_t rank = b.graph().RankOf(b.Input(0)).value_or(0);
  if (rank <= 2) Refuse("the number of its spatial axes is unknown");
  return Shape(rank - 2, kUnknownExtent);
}

void ImportConvolution(Builder& b) {
  const Shape kernel = DeclaredKernel(b);
  Window window = ReadWindow(b.node(), kernel.size());
  window.kernel = kernel;
  const Sliding sliding{b.kind(), b.Input(0), ReadAutoPad(b.node())};
  const bool transposed = b.kind() == OpKind::kConvTranspose;
  if (b.node().Find("output_shape")) Refuse("output_shape is not implemented");
  for (size_t axis = 0; transposed && axis < kernel.size(); ++axis) {
    if (window.output_padding[axis] >= window.strides[axis]) {
      Refuse("output_padding is not below the stride");
    }
  }
  std::vector<ValueId> inputs{transposed ? b.Input(0) : Cropped(b, sliding, window), b.Input(1)};
  if (b.node().HasInput(2)) inputs.push_back(b.Input(2));
  const auto resolve = [sliding](const Graph& graph, Op& op) {
    return ResolveConvolution(graph, op, sliding);
  };
  b.SetOutput(b.Emit(b.kind(), inputs, resolve, window));
}

// Before opset 19, ORT divides by the whole kernel even where that is larger than the padded input.
void CountOverhang(const Shape& input, Window& window) {
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    const int64_t missing = window.Span(axis) - window.pads_begin[axis] - input[axis + 2];
    window.pads_end[axis] = std::max(window.pads_end[axis], missing);
  }
}

// Whether a dilated window can step over a small image, from one pad into the other.
bool MayMissImage(const Window& window) {
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    if (window.pads_begin[axis] > 0 && window.dilations[axis] > 1) return true;
  }
  return false;
}

// Which windows meet the image, over the output's spatial axes. A scalar if all of them do.
HostTensor WindowsThatMeet(const Graph& graph, const Sliding& sliding, Window window) {
  const Shape output = Slide(graph, sliding, window);
  const Shape& input = graph.ShapeOf(sliding.image);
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
  if (!any) return HostTensor::Of(DataType::kBool, {}, {1});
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
ValueId ZeroEmptyWindows(Builder& b, ValueId averages, const Sliding& sliding,
                         const Window& window) {
  const ValueId meets = b.Constant(
      DataType::kBool, [=](const Graph& graph) { return WindowsThatMeet(graph, sliding, window); });
  const DataType type = b.InputType(0);
  return b.EmitAs(type, OpKind::kWhere, {meets, averages, b.Scalar(type, 0)},
                  [=](const Graph& graph, Op& op) {
                    if (graph.ShapeOf(meets).empty()) op.Become(OpKind::kReshape, {averages});
                    return graph.ShapeOf(averages);
                  });
}

void ImportPool(Builder& b) {
  const Node& node = b.node();
  const Window window = ReadWindow(node, node.Ints("kernel_shape").size());
  const Sliding sliding{b.kind(), b.Input(0), ReadAutoPad(node), node.Int("ceil_mode", 0) != 0};
  if (sliding.ceil_mode && node.String("auto_pad", "NOTSET") == "VALID") {
    Refuse("ONNX's text and its shape inference disagree on ceil_mode with auto_pad VALID");
  }
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    if (std::max(window.pads_begin[axis], window.pads_end[axis]) >= window.Span(axis)) {
      Refuse("a pad is as large as the kernel");
    }
    if (sliding.auto_pad != AutoPad::kNone && window.Span(axis) != window.kernel[axis]) {
      Refuse("ONNX and ORT disagree on the size of a pool with SAME padding and dilations");
    }
  }
  const bool counts_overhang = window.count_pads && !sliding.ceil_mode && node.version < 19;
  const auto resolve = [sliding, counts_overhang](const Graph& graph, Op& op) {
    Shape output = Slide(graph, sliding, op.As<Window>());
    if (counts_overhang) CountOverhang(graph.ShapeOf(op.inputs[0]), op.As<Window>());
    return output;
  };
  ValueId result = b.Emit(b.kind(), {Cropped(b, sliding, window)}, resolve, window);
  if (b.kind() == OpKind::kAveragePool && !window.count_pads && MayMissImage(window)) {
    result = ZeroEmptyWindows(b, result, sliding, window);
  }
  b.SetOutput(result);
}

constexpr Importer kImporters[] = {
    {"AveragePool", OpKind::kAveragePool, ImportPool},
    {"Conv", OpKind::kConv, ImportConvolution},
    {"ConvTranspose", OpKind::kConvTranspose, ImportConvolution},
    {"MaxPool", OpKind::kMaxPool, ImportPool},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
