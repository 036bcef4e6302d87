#include "ops/cudnn_calls.h"

#include <algorithm>
#include <utility>

#define DESCRIPTOR(kind)                                                                 \
  CreateShared("cudnnCreate" #kind "Descriptor", Nvidia().cudnnCreate##kind##Descriptor, \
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

cudnnDataType_t TypeOf(Launcher& l) {
  const DataType type = l.Out().type;
  if (type == DataType::kFloat) return CUDNN_DATA_FLOAT;
  if (type == DataType::kFloat16) return CUDNN_DATA_HALF;
  Fail("cuDNN is given no tensors of the type ", Name(type));
}

auto DescribeImages(Launcher& l, int batch, int height, int width, int channels) {
  auto images = DESCRIPTOR(Tensor);
  // The extents are given channels-first, whatever the layout.
  CALL_NVIDIA(cudnnSetTensor4dDescriptor, images.get(), CUDNN_TENSOR_NHWC, TypeOf(l), batch,
              channels, height, width);
  return images;
}

// A batch, in parts that cuDNN can count.
class Parts {
 public:
  Parts(Launcher& l, const SlidingAxis (&axes)[kSpatialAxes])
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

  // Calls `run(images, bytes before them in the input, and in the output)` for each part. An
  // image has `input` elements.
  template <class Run>
  void ForEach(int64_t input, const Run& run) const {
    for (int64_t done = 0; done < batch_; done += most_) {
      const int images = std::min(batch_ - done, most_);
      run(images, done * input * width_, done * output_ * width_);
    }
  }

 private:
  const int64_t batch_;
  const int64_t width_;
  const int64_t output_;
  int64_t most_;
};

bool IsSymmetric(const SlidingAxis& axis) { return axis.pad_begin == axis.pad_end; }

// Only FMA math rules out TF32. ALLOW_CONVERSION would round float32 to float16.
cudnnMathType_t MathType(Launcher& l) {
  if (TypeOf(l) == CUDNN_DATA_HALF) return CUDNN_TENSOR_OP_MATH;
  return l.stream.settings().tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
}

auto DescribeConvolution(Launcher& l, const SlidingAxis& h, const SlidingAxis& w) {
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
Place PadUnevenly(Launcher& l, SlidingAxis& h, SlidingAxis& w) {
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
  std::shared_ptr<cudnnTensorStruct> x;
  Place input;
  std::shared_ptr<cudnnFilterStruct> filter;
  Place weight;
  std::shared_ptr<cudnnConvolutionStruct> convolution;
  std::shared_ptr<cudnnTensorStruct> y;
  cudnnConvolutionFwdAlgo_t algorithm;
  Place workspace = {};
  size_t workspace_bytes = 0;
};

// Nothing promises that its Relu keeps NaN, so tuning checks that. Only one algorithm does without.
void RunFused(Launcher& l, const Forward& f, const Finishing& finish) {
  const auto bias = DescribeImages(l, 1, 1, 1, finish.arguments.channels.value);
  const auto activation = DESCRIPTOR(Activation);
  CALL_NVIDIA(
      cudnnSetActivationDescriptor, activation.get(),
      l.candidate.way == Way::kCudnnRelu ? CUDNN_ACTIVATION_RELU : CUDNN_ACTIVATION_IDENTITY,
      CUDNN_PROPAGATE_NAN, 0);
  l.Add([=, handle = l.stream.cudnn()](const Addresses& at) {
    // The addend may not be null, but it may be the output.
    const cudnnStatus_t status = Nvidia().cudnnConvolutionBiasActivationForward(
        handle, &kOne, f.x.get(), at(f.input), f.filter.get(), at(f.weight), f.convolution.get(),
        f.algorithm, at(f.workspace), f.workspace_bytes, finish.residual ? &kOne : &kZero,
        f.y.get(), at(finish.residual ? finish.residual : finish.y), bias.get(), at(finish.bias),
        activation.get(), f.y.get(), at(finish.y));
    // No call gives the fused form's workspace, and the plain form's may be too small for it.
    return CUDNN_STATUS_CATEGORY(status) != CUDNN_STATUS_BAD_PARAM &&
           IsSupported("cudnnConvolutionBiasActivationForward", status);
  });
}

bool IsFused(const Candidate& candidate) {
  return candidate.way == Way::kCudnnFused || candidate.way == Way::kCudnnRelu;
}

// The factor of what the output holds before a plain call. That takes a float16 bias in.
const float* StartWithBias(Launcher& l, Finishing& finish) {
  if (!finish.bias || TypeOf(l) != CUDNN_DATA_HALF) return &kZero;
  FillWithBias(l, finish);
  finish.bias = {};
  return &kOne;
}

cudnnConvolutionFwdAlgo_t AlgorithmOf(const Candidate& candidate) {
  if (candidate.way == Way::kCudnnImplicit) return CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;
  if (candidate.way == Way::kCudnnExplicit) return CUDNN_CONVOLUTION_FWD_ALGO_GEMM;
  return CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
}

// Whether a convolution that has the first pad at both ends leads from the output to the input.
bool IsReversible(const SlidingAxis& axis) {
  const int64_t room = axis.output.value + 2 * axis.pad_begin - (axis.kernel - 1) * axis.dilation;
  return axis.pad_begin >= 0 && room > 0 && (room - 1) / axis.stride + 1 == axis.input;
}

void Run(Launcher& l, Forward f, Finishing finish) {
  if (!TRY_NVIDIA(cudnnGetConvolutionForwardWorkspaceSize, l.stream.cudnn(), f.x.get(),
                  f.filter.get(), f.convolution.get(), f.y.get(), f.algorithm,
                  &f.workspace_bytes)) {
    throw Unsuitable();
  }
  f.workspace = l.Workspace(f.workspace_bytes);
  if (IsFused(l.candidate)) {
    RunFused(l, f, finish);
    if (l.candidate.way == Way::kCudnnRelu) finish.DropBounds();
    finish.bias = finish.residual = {};
    return RunFinish(l, finish);
  }
  const float* const start = StartWithBias(l, finish);
  l.Add([=, handle = l.stream.cudnn(), y = finish.y](const Addresses& at) {
    return TRY_NVIDIA(cudnnConvolutionForward, handle, &kOne, f.x.get(), at(f.input),
                      f.filter.get(), at(f.weight), f.convolution.get(), f.algorithm,
                      at(f.workspace), f.workspace_bytes, start, f.y.get(), at(y));
  });
  RunFinish(l, finish);
}

// cuDNN's pools have no dilation, no uneven pads, and no window that reaches past the pads.
bool IsPlainPool(const SlidingAxis& axis) {
  const int64_t reach = (axis.output.value - 1) * axis.stride + axis.kernel;
  return IsSymmetric(axis) && axis.dilation == 1 && axis.kernel <= kMaxPoolWindow &&
         reach <= axis.input + 2 * axis.pad_begin;
}

}  // namespace

void ConvolveWithCudnn(Launcher& l, const Convolve& convolve, Place weight,
                       const Finishing& whole) {
  const Parts parts(l, convolve.axes);
  if (!parts.Exist() || l.In(1).Count() > kMaxElements) throw Unsuitable();
  if (IsFused(l.candidate) && !whole.bias) throw Unsuitable();
  SlidingAxis h = convolve.axes[1];
  SlidingAxis w = convolve.axes[2];
  const Place input = PadUnevenly(l, h, w);
  const int channels = whole.arguments.channels.value;
  const auto filter = DESCRIPTOR(Filter);
  CALL_NVIDIA(cudnnSetFilter4dDescriptor, filter.get(), TypeOf(l), CUDNN_TENSOR_NHWC, channels,
              convolve.inputs_per_group, h.kernel, w.kernel);
  const auto convolution = DescribeConvolution(l, h, w);
  const cudnnConvolutionFwdAlgo_t algorithm = AlgorithmOf(l.candidate);
  const auto run = [&](int images, int64_t input_offset, int64_t output_offset) {
    const auto x = DescribeImages(l, images, h.input, w.input, convolve.input_channels);
    const auto y = DescribeImages(l, images, h.output.value, w.output.value, channels);
    const Finishing finish =
        whole.Part(images * h.output.value * w.output.value * channels, output_offset);
    Run(l, {x, input + input_offset, filter, weight, convolution, y, algorithm}, finish);
  };
  parts.ForEach(h.input * w.input * convolve.input_channels, run);
}

// It is the gradient of a convolution's input. The other algorithm for these filters adds in an
// order that changes from run to run.
void ConvolveTransposedWithCudnn(Launcher& l, const Convolve& convolve, Place weight,
                                 const Finishing& whole) {
  constexpr auto kAlgorithm = CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
  const SlidingAxis& h = convolve.axes[1];
  const SlidingAxis& w = convolve.axes[2];
  const Parts parts(l, convolve.axes);
  if (!parts.Exist() || l.In(1).Count() > kMaxElements || !IsReversible(h) || !IsReversible(w)) {
    throw Unsuitable();
  }
  const int channels = whole.arguments.channels.value;
  const auto filter = DESCRIPTOR(Filter);
  CALL_NVIDIA(cudnnSetFilter4dDescriptor, filter.get(), TypeOf(l), CUDNN_TENSOR_NHWC,
              convolve.input_channels, convolve.outputs_per_group.value, h.kernel, w.kernel);
  const auto convolution = DescribeConvolution(l, h, w);
  const auto run = [&](int images, int64_t input_offset, int64_t output_offset) {
    const auto x = DescribeImages(l, images, h.input, w.input, convolve.input_channels);
    const auto y = DescribeImages(l, images, h.output.value, w.output.value, channels);
    size_t bytes = 0;
    if (!TRY_NVIDIA(cudnnGetConvolutionBackwardDataWorkspaceSize, l.stream.cudnn(), filter.get(),
                    x.get(), convolution.get(), y.get(), kAlgorithm, &bytes)) {
      throw Unsuitable();
    }
    Finishing finish =
        whole.Part(images * h.output.value * w.output.value * channels, output_offset);
    const float* const start = StartWithBias(l, finish);
    l.Add([=, handle = l.stream.cudnn(), workspace = l.Workspace(bytes),
           from = l.In(0).data + input_offset, to = finish.y](const Addresses& at) {
      return TRY_NVIDIA(cudnnConvolutionBackwardData, handle, &kOne, filter.get(), at(weight),
                        x.get(), at(from), convolution.get(), kAlgorithm, at(workspace), bytes,
                        start, y.get(), at(to));
    });
    RunFinish(l, finish);
  };
  parts.ForEach(h.input * w.input * convolve.input_channels, run);
}

void PoolWithCudnn(Launcher& l, const Pooling& pooling) {
  const SlidingAxis& h = pooling.axes[1];
  const SlidingAxis& w = pooling.axes[2];
  const Parts parts(l, pooling.axes);
  if (!IsPlainPool(h) || !IsPlainPool(w) || !parts.Exist()) throw Unsuitable();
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
    l.Add([=, handle = l.stream.cudnn(), from = l.In(0).data + input_offset,
           to = l.Out().data + output_offset](const Addresses& at) {
      return TRY_NVIDIA(cudnnPoolingForward, handle, pool.get(), &kOne, x.get(), at(from), &kZero,
                        y.get(), at(to));
    });
  };
  parts.ForEach(h.input * w.input * channels, run);
}

}  // namespace epforge::cuda
