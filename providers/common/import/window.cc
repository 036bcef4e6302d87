// Convolutions and pools.

#include "import/window.h"

#include <algorithm>

#include "import/registry.h"

namespace epforge {
namespace {

// Far beyond any network, and low enough that no product of two overflows.
constexpr int64_t kMaxWindowAttribute = int64_t{1} << 24;

AutoPad ReadAutoPad(const Node& node) {
  const std::string mode = node.String("auto_pad", "NOTSET");
  if (mode == "SAME_UPPER") return AutoPad::kSameUpper;
  if (mode == "SAME_LOWER") return AutoPad::kSameLower;
  if (mode != "NOTSET" && mode != "VALID")
    Refuse(Cause::kInvalid, "auto_pad ", mode, " is unknown");
  return AutoPad::kNone;
}

Shape ReadList(const Node& node, std::string_view name, size_t size, int64_t least) {
  Shape list = node.Ints(name, Shape(size, least));
  const auto invalid = [&](int64_t entry) { return entry < least || entry > kMaxWindowAttribute; };
  if (list.size() != size || std::any_of(list.begin(), list.end(), invalid)) {
    Refuse(Cause::kInvalid, name, " ", list, " is not valid");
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
    Refuse(Cause::kInvalid, "it has both pads and auto_pad");
  }
  window.pads_begin.assign(pads.begin(), pads.begin() + axes);
  window.pads_end.assign(pads.begin() + axes, pads.end());
  window.groups = node.Int("group", 1);
  if (window.groups < 1 || window.groups > kMaxWindowAttribute)
    Refuse(Cause::kInvalid, "group is not valid");
  window.count_pads = node.Int("count_include_pad", 0);
  window.auto_pad = ReadAutoPad(node);
  return window;
}

// The kernel's extents as far as they are known before a run.
Shape DeclaredKernel(const Builder& b, size_t input) {
  if (b.node().Find("kernel_shape")) return b.node().Ints("kernel_shape");
  const std::optional<Shape>& weight = b.graph().values[b.Input(input)].shape;
  if (weight && weight->size() > 2) return Shape(weight->begin() + 2, weight->end());
  const size_t rank = b.graph().RankOf(b.Input(0)).value_or(0);
  if (rank <= 2) Refuse(Cause::kShape, "the number of its spatial axes is unknown");
  return Shape(rank - 2, kUnknownExtent);
}

void ImportConvolution(Builder& b) {
  const Window window = ReadConvolution(b, 1);
  const bool transposed = b.kind() == OpKind::kConvTranspose;
  if (b.node().Find("output_shape")) Refuse(Cause::kAttribute, "output_shape is not implemented");
  for (size_t axis = 0; transposed && axis < window.kernel.size(); ++axis) {
    if (window.output_padding[axis] >= window.strides[axis]) {
      Refuse(Cause::kAttribute, "output_padding is not below the stride");
    }
  }
  std::vector<ValueId> inputs{b.Input(0), b.Input(1)};
  if (b.node().HasInput(2)) inputs.push_back(b.Input(2));
  b.SetOutput(b.Emit(b.kind(), inputs, window));
}

void ImportPool(Builder& b) { b.SetOutput(b.Emit(b.kind(), {b.Input(0)}, ReadPool(b.node()))); }

constexpr Importer kImporters[] = {
    {"AveragePool", OpKind::kAveragePool, ImportPool, {OpKind::kSlice, OpKind::kWhere}},
    {"Conv", OpKind::kConv, ImportConvolution, OpKind::kSlice},
    {"ConvTranspose", OpKind::kConvTranspose, ImportConvolution},
    {"MaxPool", OpKind::kMaxPool, ImportPool, OpKind::kSlice},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace

Window ReadConvolution(const Builder& b, size_t weight) {
  const Shape kernel = DeclaredKernel(b, weight);
  Window window = ReadWindow(b.node(), kernel.size());
  window.kernel = kernel;
  return window;
}

Window ReadPool(const Node& node) {
  Window window = ReadWindow(node, node.Ints("kernel_shape").size());
  window.ceil_mode = node.Int("ceil_mode", 0);
  if (window.ceil_mode && node.String("auto_pad", "NOTSET") == "VALID") {
    Refuse(Cause::kAmbiguous,
           "ONNX's text and its shape inference disagree on ceil_mode with auto_pad VALID");
  }
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    if (std::max(window.pads_begin[axis], window.pads_end[axis]) >= window.Span(axis)) {
      Refuse(Cause::kAttribute, "a pad is as large as the kernel");
    }
    if (window.auto_pad != AutoPad::kNone && window.Span(axis) != window.kernel[axis]) {
      Refuse(Cause::kAmbiguous,
             "ONNX and ORT disagree on the size of a pool with SAME padding and dilations");
    }
  }
  // Before opset 19, ORT divides by the whole kernel even if that is larger than the padded input.
  window.counts_overhang = window.count_pads && !window.ceil_mode && node.version < 19;
  return window;
}

}  // namespace epforge
