#include "ops/cudnn_calls.h"

#include <algorithm>
#include <utility>

#include "device/budget.h"

#define DESCRIPTOR(kind)                                                                \
  CreateOwned("cudnnCreate" #kind "Descriptor", Nvidia().cudnnCreate##kind##Descriptor, \
              Nvidia().cudnnDestroy##kind##Descriptor)

namespace epforge::cuda {
namespace {

// cuDNN takes its factors as floats, for float16 too.
constexpr float kOne = 1;
constexpr float kZero = 0;
// Along an axis. With windows of a thousand, cuDNN is known to fail or to give wrong maxima.
constexpr int kMaxPoolWindow = 32;
// cuDNN counts a tensor's elements in an int, and some of its kernels put the batch on a grid's
// third axis.
constexpr int64_t kMaxElements = INT32_MAX;
constexpr int64_t kMaxBatch = 65535;
constexpr int64_t kAlignment = 16;

cudnnDataType_t TypeOf(const Launcher& l) {
  return l.Out().type == DataType::kFloat ? CUDNN_DATA_FLOAT : CUDNN_DATA_HALF;
}

auto DescribeImages(const Launcher& l, int batch, int height, int width, int channels) {
  auto images = DESCRIPTOR(Tensor);
  // The extents are given channels-first, whatever the layout.
  CALL_NVIDIA(cudnnSetTensor4dDescriptor, images.get(), CUDNN_TENSOR_NHWC, TypeOf(l), batch,
              channels, height, width);
  return images;
}

// A batch, in parts that cuDNN can count.
class Parts {
 public:
  Parts(const Launcher& l, const SlidingAxis (&axes)[kSpatialAxes])
      : batch_(l.In(0).shape[0]), width_(SizeOf(l.Out().type)), output_(l.Out().Count() / batch_) {
    int64_t padded = l.In(0).shape.back();
    for (const SlidingAxis& axis : axes) padded *= axis.pad_begin + axis.input + axis.pad_end;
    most_ = std::min(kMaxElements / std::max(padded, output_), kMaxBatch);
    if (most_ >= batch_) return;
    // Each part has to begin at an aligned address.
    const int64_t step = kAlignment / width_;
    const bool aligned = l.In(0).Count() / batch_ % step == 0 && output_ % step == 0;
    if (!aligned || padded % step != 0) most_ -= most_ % step;
  }

  // One image may be too much.
  bool Exist() const { return most_ > 0; }

  // Calls `run(images, bytes before them in the input, and in the output)` until one fails. An
  // image has `input` elements.
  template <class Run>
  bool ForEach(int64_t input, const Run& run) const {
    for (int64_t done = 0; done < batch_; done += most_) {
      const int images = std::min(batch_ - done, most_);
      if (!run(images, done * input * width_, done * output_ * width_)) return false;
    }
    return true;
  }

 private:
  const int64_t batch_;
  const int64_t width_;
  const int64_t output_;
  int64_t most_;
};

// Null stays null.
template <class Void>
Void* Advanced(Void* data, int64_t bytes) {
  return data ? const_cast<char*>(static_cast<const char*>(data)) + bytes : nullptr;
}

bool IsSymmetric(const SlidingAxis& axis) { return axis.pad_begin == axis.pad_end; }

// Only FMA math rules out TF32. ALLOW_CONVERSION would round float32 to float16.
cudnnMathType_t MathType(const Launcher& l) {
  if (TypeOf(l) == CUDNN_DATA_HALF) return CUDNN_TENSOR_OP_MATH;
  return l.stream.tf32() ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
}

auto DescribeConvolution(const Launcher& l, const SlidingAxis& h, const SlidingAxis& w) {
  auto convolution = DESCRIPTOR(Convolution);
  // Sums are float32 for float16 too, which cuDNN calls PSEUDO_HALF_CONFIG.
  CALL_NVIDIA(cudnnSetConvolution2dDescriptor, convolution.get(), h.pad_begin, w.pad_begin,
              h.stride, w.stride, h.dilation, w.dilation, CUDNN_CROSS_CORRELATION,
              CUDNN_DATA_FLOAT);
  CALL_NVIDIA(cudnnSetConvolutionGroupCount, convolution.get(), l.op.As<Window>().groups);
  CALL_NVIDIA(cudnnSetConvolutionMathType, convolution.get(), MathType(l));
  return convolution;
}

// cuDNN pads both ends of an axis alike, so any other padding is done to a copy of the input.
const void* PadUnevenly(const Launcher& l, SlidingAxis& h, SlidingAxis& w) {
  Tensor x = l.In(0);
  if (IsSymmetric(h) && IsSymmetric(w)) return x.data;
  x.shape = {x.shape[0], h.input, w.input, x.shape.back()};
  const Padding padding{{0, h.pad_begin, w.pad_begin, 0}, {0, h.pad_end, w.pad_end, 0}};
  for (SlidingAxis* axis : {&h, &w}) {
    axis->input += std::exchange(axis->pad_begin, 0) + std::exchange(axis->pad_end, 0);
  }
  const Tensor padded = l.Temporary(x.type, {x.shape[0], h.input, w.input, x.shape[3]});
  PadInto(l, x, padding, padded);
  return padded.data;
}

// One algorithm, with all that both of cuDNN's forward calls take.
struct Forward {
  cudnnTensorDescriptor_t x;
  const void* input;
  cudnnFilterDescriptor_t filter;
  const void* weight;
  cudnnConvolutionDescriptor_t convolution;
  cudnnTensorDescriptor_t y;
  cudnnConvolutionFwdAlgo_t algorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
};

// The fused call needs a bias. Its ReLU turns NaN into 0, and only one algorithm does without it.
bool RunFused(const Launcher& l, const Forward& f, const Finish& finish) {
  if (!finish.bias || f.algorithm != CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM) return false;
  const auto bias = DescribeImages(l, 1, 1, 1, finish.channels.value);
  const auto activation = DESCRIPTOR(Activation);
  CALL_NVIDIA(cudnnSetActivationDescriptor, activation.get(), CUDNN_ACTIVATION_IDENTITY,
              CUDNN_PROPAGATE_NAN, 0);
  // The addend may not be null, but it may be the output.
  const cudnnStatus_t status = Nvidia().cudnnConvolutionBiasActivationForward(
      l.stream.cudnn(), &kOne, f.x, f.input, f.filter, f.weight, f.convolution, f.algorithm,
      f.workspace, f.workspace_bytes, finish.residual ? &kOne : &kZero, f.y,
      finish.residual ? finish.residual : finish.y, bias.get(), finish.bias, activation.get(), f.y,
      finish.y);
  // No call gives the fused form's workspace, and the plain form's may be too small for it.
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_BAD_PARAM) return false;
  return IsSupported("cudnnConvolutionBiasActivationForward", status);
}

bool Run(const Launcher& l, Forward f, Finish finish) {
  if (!TRY_NVIDIA(cudnnGetConvolutionForwardWorkspaceSize, l.stream.cudnn(), f.x, f.filter,
                  f.convolution, f.y, f.algorithm, &f.workspace_bytes)) {
    return false;
  }
  f.workspace = l.step.scratch.Take(f.workspace_bytes);
  if (RunFused(l, f, finish)) {
    finish.bias = finish.residual = nullptr;
  } else {
    const bool starts_with_bias = finish.bias && TypeOf(l) == CUDNN_DATA_HALF;
    if (starts_with_bias) {
      FillWithBias(l, finish);
      finish.bias = nullptr;
    }
    if (!TRY_NVIDIA(cudnnConvolutionForward, l.stream.cudnn(), &kOne, f.x, f.input, f.filter,
                    f.weight, f.convolution, f.algorithm, f.workspace, f.workspace_bytes,
                    starts_with_bias ? &kOne : &kZero, f.y, finish.y)) {
      return false;
    }
  }
  RunFinish(l, finish);
  return true;
}

// cuDNN's pools have no dilation, no uneven pads, and no window that reaches past the pads.
bool IsPlainPool(const SlidingAxis& axis) {
  const int64_t reach = (axis.output.value - 1) * axis.stride + axis.kernel;
  return IsSymmetric(axis) && axis.dilation == 1 && axis.kernel <= kMaxPoolWindow &&
         reach <= axis.input + 2 * axis.pad_begin;
}

}  // namespace

bool ConvolveWithCudnn(const Launcher& l, const Convolve& convolve) {
  const Parts parts(l, convolve.axes);
  if (!parts.Exist() || l.In(1).Count() > kMaxElements) return false;
  SlidingAxis h = convolve.axes[1];
  SlidingAxis w = convolve.axes[2];
  const void* input = PadUnevenly(l, h, w);
  const int channels = convolve.finish.channels.value;
  const auto filter = DESCRIPTOR(Filter);
  CALL_NVIDIA(cudnnSetFilter4dDescriptor, filter.get(), TypeOf(l), CUDNN_TENSOR_NHWC, channels,
              convolve.inputs_per_group, h.kernel, w.kernel);
  const auto convolution = DescribeConvolution(l, h, w);

  const auto run = [&](int images, int64_t input_offset, int64_t output_offset) {
    const auto x = DescribeImages(l, images, h.input, w.input, convolve.input_channels);
    const auto y = DescribeImages(l, images, h.output.value, w.output.value, channels);
    Finish finish = convolve.finish;
    finish.count = images * h.output.value * w.output.value * channels;
    finish.residual = Advanced(finish.residual, output_offset);
    finish.y = Advanced(finish.y, output_offset);
    // These two are the algorithms for NHWC filters, and the first is the one that uses tensor
    // cores. Unlike Winograd's and the FFT, both compute an output from its own window alone.
    Forward forward{x.get(),           Advanced(input, input_offset),
                    filter.get(),      convolve.weight,
                    convolution.get(), y.get()};
    if (Run(l, forward, finish)) return true;
    forward.algorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;
    return Run(l, forward, finish);
  };
  return parts.ForEach(h.input * w.input * convolve.input_channels, run);
}

bool PoolWithCudnn(const Launcher& l, const Pooling& pooling) {
  const SlidingAxis& h = pooling.axes[1];
  const SlidingAxis& w = pooling.axes[2];
  const Parts parts(l, pooling.axes);
  if (!IsPlainPool(h) || !IsPlainPool(w) || !parts.Exist()) return false;
  const cudnnPoolingMode_t average = pooling.count_pads
                                         ? CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING
                                         : CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING;
  const auto pool = DESCRIPTOR(Pooling);
  CALL_NVIDIA(cudnnSetPooling2dDescriptor, pool.get(),
              pooling.function == Function::kMaxPool ? CUDNN_POOLING_MAX : average,
              CUDNN_PROPAGATE_NAN, h.kernel, w.kernel, h.pad_begin, w.pad_begin, h.stride,
              w.stride);
  const int channels = pooling.channels.value;
  const auto run = [&](int images, int64_t input_offset, int64_t output_offset) {
    const auto x = DescribeImages(l, images, h.input, w.input, channels);
    const auto y = DescribeImages(l, images, h.output.value, w.output.value, channels);
    return TRY_NVIDIA(cudnnPoolingForward, l.stream.cudnn(), pool.get(), &kOne, x.get(),
                      Advanced(pooling.x, input_offset), &kZero, y.get(),
                      Advanced(pooling.y, output_offset));
  };
  return parts.ForEach(h.input * w.input * channels, run);
}

}  // namespace epforge::cuda
