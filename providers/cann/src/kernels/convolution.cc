// Convolutions. CANN's operator takes those that are within its limits and that it computes as
// exactly as the session asks. The others become matrix products.

#include <algorithm>

#include "kernels/contraction.h"
#include "kernels/registry.h"
#include "kernels/scaling.h"
#include "kernels/shortcuts.h"
#include "kernels/unfolding.h"

namespace epforge::cann {
namespace {

constexpr int64_t kMaxPad = 255;
constexpr int64_t kMaxKernelOrDilation = 255;
constexpr int64_t kMaxVolumeStride = 63;
constexpr int64_t kMaxGroups = 65535;
constexpr int64_t kMaxExtent = 1'000'000;
constexpr int64_t kMaxBufferedPixels = 16'000;
constexpr int64_t kMaxPointwisePositions = 65534;

bool Exceeds(const Shape& numbers, int64_t limit) {
  return std::any_of(numbers.begin(), numbers.end(), [&](int64_t n) { return n > limit; });
}

bool IsTransposed(const Launcher& l) { return l.op.kind == OpKind::kConvTranspose; }

// CANN 8.1 takes one pad for both sides of an axis. The rest is added to the input beforehand, or,
// when transposed, cropped from the result.
struct Pads {
  Shape common;
  Shape begin;
  Shape end;

  explicit Pads(const Launcher& l) {
    const Window& window = l.op.As<Window>();
    for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
      common.push_back(std::min({window.pads_begin[axis], window.pads_end[axis], kMaxPad}));
      begin.push_back(window.pads_begin[axis] - common[axis]);
      end.push_back(window.pads_end[axis] - common[axis]);
    }
  }

  Shape Around(Shape image) const {
    for (size_t axis = 0; axis < common.size(); ++axis) image[axis + 2] += begin[axis] + end[axis];
    return image;
  }
};

// CANN moves a convolution whose rows outgrow the chip's buffer to its kernel for three axes. For a
// transposed one it tries that too, and fails.
bool OutgrowsBuffer(const Launcher& l, const Shape& input, const Shape& output) {
  const Window& window = l.op.As<Window>();
  if (!IsTransposed(l) || input.size() != 4 || window.groups > 1) return false;
  if (input[2] == 1 && window.kernel[0] == 1) return false;
  const int64_t rows = (kCubeSide / output[3] + 1) * window.strides[0] + window.Span(0);
  return std::min(rows, input[2]) * input[3] > kMaxBufferedPixels;
}

bool FitsExtents(const Launcher& l, const Pads& pads, int64_t batch) {
  const Shape input = IsTransposed(l) ? l.In(0).shape : pads.Around(l.In(0).shape);
  const Shape output = IsTransposed(l) ? pads.Around(l.Out().shape) : l.Out().shape;
  for (const Shape& shape : {input, output, l.In(1).shape, Shape{batch}}) {
    if (Exceeds(shape, kMaxExtent)) return false;
  }
  if (OutgrowsBuffer(l, input, output)) return false;
  return !Exceeds(Shape(input.begin() + 2, input.end()), l.chip.limits().max_image_extent);
}

bool FitsWindow(const Launcher& l, const Pads& pads) {
  const Window& window = l.op.As<Window>();
  const bool volume = window.kernel.size() == 3;
  const ChipLimits& limits = l.chip.limits();
  if (window.groups > kMaxGroups) return false;
  if (volume && Exceeds(window.strides, kMaxVolumeStride)) return false;
  if (IsTransposed(l) && !limits.has_transposed_convolution) return false;
  if (volume && !(IsTransposed(l) ? limits.has_transposed_volume_convolution
                                  : limits.has_volume_convolution)) {
    return false;
  }
  if (volume && !limits.has_float32_convolution && l.Out().type != DataType::kFloat16) return false;
  for (size_t axis = 0; IsTransposed(l) && axis < window.kernel.size(); ++axis) {
    // CANN runs it as a forward convolution with this pad.
    const int64_t pad = window.Span(axis) - 1 - pads.common[axis];
    if (pad > kMaxPad || (volume && pad < 0)) return false;
  }
  const int64_t most = IsTransposed(l) || volume ? kMaxKernelOrDilation : limits.max_window_extent;
  return !Exceeds(window.kernel, most) && !Exceeds(window.dilations, most);
}

// With spatial axes of one element in front, so that it has `axes` of them.
Tensor Lifted(const Tensor& tensor, size_t axes) {
  const size_t added = axes + 2 - tensor.shape.size();
  Tensor lifted = tensor;
  lifted.shape.insert(lifted.shape.begin() + 2, added, 1);
  return lifted;
}

Shape Lifted(Shape numbers, size_t axes, int64_t neutral) {
  if (!numbers.empty()) numbers.insert(numbers.begin(), axes - numbers.size(), neutral);
  return numbers;
}

// Over three axes, CANN has a kernel for it that converts the layout of no operand.
bool TryPointwise(Launcher& l) {
  const Window& window = l.op.As<Window>();
  const Tensor out = Lifted(l.Out(), 3);
  if (!l.chip.limits().has_pointwise_convolution || IsTransposed(l) || window.groups > 1 ||
      Exceeds(window.kernel, 1) || Exceeds(window.pads_begin, 0) || Exceeds(window.pads_end, 0) ||
      ElementCount(out.shape, 2, 5) > kMaxPointwisePositions || !Takes(l, Shortcut::kPointwise)) {
    return false;
  }
  Tensor images = Lifted(l.In(0), 3);
  View read = images.Layout();
  const Shape strides = Lifted(window.strides, 3, 1);
  for (size_t axis = 2; axis < read.shape.size(); ++axis) {
    read.shape[axis] = out.shape[axis];
    if (out.shape[axis] > 1) read.strides[axis] *= strides[axis - 2];
  }
  images.view = read;
  const Shape ones(3, 1);
  const Shape zeros(3, 0);
  l.Call(ACLNN(Convolution), images, Lifted(l.In(1), 3), l.OptionalIn(2), ones, zeros, ones,
         /*transposed=*/false, zeros, window.groups, out, l.chip.ConvolutionMathFor(out.type));
  return true;
}

void CallConvolution(Launcher& l, const Pads& pads, const Tensor& images, const Tensor& weight,
                     const std::optional<Tensor>& bias, const Tensor& out) {
  const Launcher::Scope scope(l);
  const Window& window = l.op.As<Window>();
  const size_t axes =
      std::max<size_t>(window.kernel.size(), l.chip.limits().has_line_convolution ? 1 : 2);
  const auto call = [&](const Tensor& input, const Tensor& output) {
    l.Call(ACLNN(Convolution), Lifted(input, axes), Lifted(weight, axes), bias,
           Lifted(window.strides, axes, 1), Lifted(pads.common, axes, 0),
           Lifted(window.dilations, axes, 1), IsTransposed(l),
           Lifted(window.output_padding, axes, 0), window.groups, Lifted(output, axes),
           l.chip.ConvolutionMathFor(out.type));
  };
  if (!IsTransposed(l)) return call(PadImage(l, images, pads.begin, pads.end, 0), out);
  const Shape uncropped = pads.Around(out.shape);
  if (uncropped == out.shape) return call(images, out);
  const Tensor whole = l.Temporary(out.type, uncropped);
  call(images, whole);
  Shape starts{0, 0};
  starts.insert(starts.end(), pads.begin.begin(), pads.begin.end());
  Copy(l, Crop(whole, starts, out.shape), out);
}

bool IsTooLittleToScale(const Launcher& l) {
  const double input = ElementCount(l.In(0).shape);
  const double weight = ElementCount(l.In(1).shape);
  const double output = ElementCount(l.Out().shape);
  const double terms = (IsTransposed(l) ? input : output) * weight / l.In(1).shape[0];
  return IsQuickerByTerms(Feeding::kScaled, terms, input + weight + output);
}

// False if it is not for CANN's operator.
bool TryConvolution(Launcher& l) {
  if (ElementCount(l.In(1).shape) == 0) Fail("the weight ", l.In(1).shape, " is empty");
  const Tensor out = l.Out();
  const Feeding feeding = l.chip.ConvolutionFeedingFor(out.type);
  // Its result is float16 on such a chip, so no splitting of its operands makes it exact.
  if (feeding == Feeding::kSplit) return false;
  const Pads pads(l);
  const int64_t batch = out.shape[0] * (feeding == Feeding::kScaled ? 2 : 1);
  if (!FitsWindow(l, pads) || !FitsExtents(l, pads, batch)) return false;
  const PackedFilters* packed = PackedAs<PackedFilters>(l);
  if (feeding == Feeding::kScaled) {
    if (IsTooLittleToScale(l)) return false;
    ConvolveScaled(l, packed, [&](const Tensor& images, const Tensor& weight, const Tensor& sums) {
      CallConvolution(l, pads, images, weight, std::nullopt, sums);
    });
    return true;
  }

  const bool is_exact_float32 =
      out.type == DataType::kFloat && l.chip.ConvolutionMathFor(out.type) == kKeepType;
  if (is_exact_float32 && l.chip.lacks_exact_convolution) return false;
  if (is_exact_float32) {
    l.program.on_rejection = [&chip = l.chip] { chip.lacks_exact_convolution = true; };
  }
  if (packed && packed->converted && Takes(l, Shortcut::kConvertedFilters)) {
    const std::optional<Tensor> bias = packed->bias ? packed->bias : l.OptionalIn(2);
    CallConvolution(l, pads, l.In(0), *packed->converted, bias, out);
  } else if (!TryPointwise(l)) {
    CallConvolution(l, pads, l.In(0), l.In(1), l.OptionalIn(2), out);
  }
  return true;
}

// Whether every size of it is computed as a product, so that its weight is packed as a matrix.
bool IsSplit(const Graph& graph, const Op& op, const Chip& chip) {
  return chip.ConvolutionFeedingFor(graph.TypeOf(op.output)) == Feeding::kSplit;
}

void LaunchConv(Launcher& l) {
  if (TryConvolution(l)) return;
  ConvByProducts(l, IsSplit(l.graph, l.op, l.chip) ? PackedAs<PackedMatrix>(l) : nullptr);
}

void LaunchConvTranspose(Launcher& l) {
  if (!TryConvolution(l)) ConvTransposeByProducts(l);
}

void CheckConvolution(const Graph&, const Op& op, const Chip&) {
  const size_t axes = op.As<Window>().kernel.size();
  if (axes == 0 || axes > 3) Refuse(Cause::kShape, "CANN convolves over 1 to 3 axes");
}

ConstantMatrix AsMatrix(const Graph& graph, ValueId weight) {
  const int64_t filters = graph.ShapeOf(weight)[0];
  return {graph.ContentOf(weight), graph.TypeOf(weight), graph.CountOf(weight) / filters, filters,
          /*is_turned=*/true};
}

std::optional<Packing> PackingOfConvolution(const Graph& graph, const Op& op, const Chip& chip) {
  const ValueId weight = op.inputs[1];
  const int64_t groups = op.As<Window>().groups;
  // A plan says what is wrong with any other.
  if (!graph.ContentOf(weight) || graph.RankOf(weight) < 3 || graph.CountOf(weight) == 0 ||
      groups > kMaxGroups || graph.ShapeOf(weight)[0] % groups != 0) {
    return {};
  }
  if (!IsSplit(graph, op, chip)) return PackingOfFilters(graph, op, chip);
  if (op.kind != OpKind::kConv || groups > 1) return {};
  return PackingOfMatrix(AsMatrix(graph, weight), chip);
}

int64_t PackConvolution(const Graph& graph, const Op& op, Chip& chip, const Kernels::Keep& keep) {
  if (!IsSplit(graph, op, chip)) return PackFilters(graph, op, chip, keep);
  return PackMatrix(AsMatrix(graph, op.inputs[1]), chip, keep);
}

constexpr Packer kPacker{PackingOfConvolution, PackConvolution};

const KernelRegistration kRegistration{
    {OpKind::kConv, kFloats, ContractionNeeds({"Convolution", "ConstantPadNd"}), LaunchConv,
     CheckConvolution, &kPacker},
    {OpKind::kConvTranspose, kFloats, ContractionNeeds({"Convolution"}), LaunchConvTranspose,
     CheckConvolution, &kPacker},
};

}  // namespace
}  // namespace epforge::cann
