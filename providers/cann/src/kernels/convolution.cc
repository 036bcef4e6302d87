// Convolutions. CANN's operator takes those that are within its limits and that it computes as
// exactly as the session asks. The others become matrix products.

#include <algorithm>

#include "kernels/contraction.h"
#include "kernels/registry.h"
#include "kernels/scaling.h"
#include "kernels/unfolding.h"

namespace epforge::cann {
namespace {

constexpr int64_t kMaxPad = 255;
constexpr int64_t kMaxKernelOrDilation = 255;
constexpr int64_t kMaxVolumeStride = 63;
constexpr int64_t kMaxGroups = 65535;
constexpr int64_t kMaxExtent = 1'000'000;
constexpr int64_t kMaxFloat16ChipExtent = 4096;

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

bool FitsExtents(const Launcher& l, const Pads& pads, int64_t batch) {
  const Shape input = IsTransposed(l) ? l.In(0).shape : pads.Around(l.In(0).shape);
  const Shape output = IsTransposed(l) ? pads.Around(l.Out().shape) : l.Out().shape;
  for (const Shape& shape : {input, output, l.In(1).shape, Shape{batch}}) {
    if (Exceeds(shape, kMaxExtent)) return false;
  }
  return !l.chip.is_float16_chip() ||
         !Exceeds(Shape(input.begin() + 2, input.end()), kMaxFloat16ChipExtent);
}

bool FitsWindow(const Launcher& l, const Pads& pads) {
  const Window& window = l.op.As<Window>();
  const bool volume = window.kernel.size() == 3;
  if (window.groups > kMaxGroups) return false;
  if (volume && Exceeds(window.strides, kMaxVolumeStride)) return false;
  if (volume && l.chip.is_float16_chip() &&
      (IsTransposed(l) || l.Out().type != DataType::kFloat16)) {
    return false;
  }
  for (size_t axis = 0; IsTransposed(l) && axis < window.kernel.size(); ++axis) {
    // CANN runs it as a forward convolution with this pad.
    const int64_t pad = window.Span(axis) - 1 - pads.common[axis];
    if (pad > kMaxPad || (volume && pad < 0)) return false;
  }
  if (!IsTransposed(l) && !volume && !l.chip.is_float16_chip()) return true;
  return !Exceeds(window.kernel, kMaxKernelOrDilation) &&
         !Exceeds(window.dilations, kMaxKernelOrDilation);
}

void CallConvolution(Launcher& l, const Pads& pads, const Tensor& images, const Tensor& weight,
                     const std::optional<Tensor>& bias, const Tensor& out) {
  const Launcher::Scope scope(l);
  const Window& window = l.op.As<Window>();
  const auto call = [&](const Tensor& input, const Tensor& output) {
    l.Call(ACLNN(Convolution), input, weight, bias, window.strides, pads.common, window.dilations,
           IsTransposed(l), window.output_padding, window.groups, output, l.chip.MathFor(out.type));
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
  const Feeding feeding = l.chip.FeedingFor(out.type);
  // Its result is float16 on such a chip, so no splitting of its operands makes it exact.
  if (feeding == Feeding::kSplit) return false;
  const Pads pads(l);
  const int64_t batch = out.shape[0] * (feeding == Feeding::kScaled ? 2 : 1);
  if (!FitsWindow(l, pads) || !FitsExtents(l, pads, batch)) return false;
  if (feeding == Feeding::kScaled) {
    if (IsTooLittleToScale(l)) return false;
    ConvolveScaled(l, [&](const Tensor& images, const Tensor& weight, const Tensor& sums) {
      CallConvolution(l, pads, images, weight, std::nullopt, sums);
    });
    return true;
  }

  const bool is_exact_float32 =
      out.type == DataType::kFloat && l.chip.MathFor(out.type) == kKeepType;
  if (is_exact_float32 && l.chip.lacks_exact_convolution) return false;
  if (is_exact_float32) {
    l.program.on_rejection = [&chip = l.chip] { chip.lacks_exact_convolution = true; };
  }
  CallConvolution(l, pads, l.In(0), l.In(1), l.OptionalIn(2), out);
  return true;
}

void LaunchConv(Launcher& l) {
  if (!TryConvolution(l)) ConvByProducts(l);
}

void LaunchConvTranspose(Launcher& l) {
  if (!TryConvolution(l)) ConvTransposeByProducts(l);
}

void CheckConvolution(const Graph&, const Op& op, const Chip&) {
  const size_t axes = op.As<Window>().kernel.size();
  if (axes == 0 || axes > 3) Refuse(Cause::kShape, "CANN convolves over 1 to 3 axes");
}

const KernelRegistration kRegistration{
    {OpKind::kConv, kFloats, ContractionNeeds({"Convolution", "ConstantPadNd"}), LaunchConv,
     CheckConvolution},
    {OpKind::kConvTranspose, kFloats, ContractionNeeds({"Convolution"}), LaunchConvTranspose,
     CheckConvolution},
};

}  // namespace
}  // namespace epforge::cann
