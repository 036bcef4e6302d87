// cuDNN's handle and its computing calls. Descriptors need no GPU, so they are the real library's,
// which judges their arguments and works out the output's shape.

#include <cudnn.h>

#include <cmath>
#include <cstring>

#include "machine.h"

using namespace gpu_double;

struct cudnnContext {
  CUstream stream = nullptr;
};

namespace {

constexpr size_t kOperandAlignment = 16;
constexpr size_t kWorkspaceBytes = 4096;

cudnnStatus_t Call(const char* name, const Work& body) {
  return static_cast<cudnnStatus_t>(Guard(name, CUDNN_STATUS_BAD_PARAM, body));
}

void Real(cudnnStatus_t status) { Require(status == CUDNN_STATUS_SUCCESS, "cuDNN rejects it"); }

struct Images {
  cudnnDataType_t type;
  int n, c, h, w, n_step, c_step, h_step, w_step;

  explicit Images(cudnnTensorDescriptor_t descriptor) {
    Real(cudnnGetTensor4dDescriptor(descriptor, &type, &n, &c, &h, &w, &n_step, &c_step, &h_step,
                                    &w_step));
    Require(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_HALF, "the type is not modelled");
    Require(c_step == 1 && w_step == c && h_step == w * c, "the tensor is not packed NHWC");
    Require(int64_t{n} * h * w * c <= INT32_MAX, "the tensor has 2^31 elements or more");
    Require(n <= 65535, "the batch is past a grid's third axis");
  }

  bool Is(int batch, int channels, int height, int width) const {
    return n == batch && c == channels && h == height && w == width;
  }
  bool Has(int row, int column) const { return row >= 0 && row < h && column >= 0 && column < w; }
  int64_t At(int64_t image, int row, int column) const {
    return image * n_step + row * h_step + column * w_step;
  }
  Reals In(const void* data) const {
    const Reals reals{data, type == CUDNN_DATA_HALF};
    RequireDeviceMemory(data, reals.width() * n * n_step, kOperandAlignment);
    return reals;
  }
  template <class Visit>
  void ForEach(const Visit& visit) const {
    for (int64_t i = TailStart(int64_t{n} * n_step); i < int64_t{n} * n_step; ++i) {
      visit(i, i / n_step, i % n_step / h_step, i % h_step / w_step, i % c);
    }
  }
};

struct Convolution {
  Images x, y;
  int k, c, r, s, pad_h, pad_w, stride_h, stride_w, dilation_h, dilation_w, groups;
  cudnnMathType_t math;
  size_t workspace;
  std::string label;

  Convolution(cudnnTensorDescriptor_t input, cudnnFilterDescriptor_t filter,
              cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t output,
              cudnnConvolutionFwdAlgo_t algorithm)
      : x(input), y(output) {
    cudnnDataType_t filter_type, compute_type;
    cudnnTensorFormat_t format;
    cudnnConvolutionMode_t mode;
    Real(cudnnGetFilter4dDescriptor(filter, &filter_type, &format, &k, &c, &r, &s));
    Real(cudnnGetConvolution2dDescriptor(convolution, &pad_h, &pad_w, &stride_h, &stride_w,
                                         &dilation_h, &dilation_w, &mode, &compute_type));
    Real(cudnnGetConvolutionGroupCount(convolution, &groups));
    Real(cudnnGetConvolutionMathType(convolution, &math));
    int shape[4];
    Real(cudnnGetConvolution2dForwardOutputDim(convolution, input, filter, shape, shape + 1,
                                               shape + 2, shape + 3));
    Require(y.Is(shape[0], shape[1], shape[2], shape[3]), "the output's shape is wrong");
    Require(x.c == c * groups && k % groups == 0, "the groups do not fit");
    Require(filter_type == x.type && y.type == x.type, "the types differ");
    Require(compute_type == CUDNN_DATA_FLOAT, "sums must be float32");
    Require(math != CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION, "float32 would become float16");
    Require(format == CUDNN_TENSOR_NHWC && mode == CUDNN_CROSS_CORRELATION, "not modelled");
    const bool precomputes = algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
    const bool is_explicit = algorithm == CUDNN_CONVOLUTION_FWD_ALGO_GEMM;
    Require(precomputes || is_explicit || algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM,
            "the algorithm may mix the windows of several outputs");
    if (precomputes && dilation_h * dilation_w != 1) throw Status{CUDNN_STATUS_NOT_SUPPORTED_SHAPE};
    workspace = precomputes ? kWorkspaceBytes : 0;
    if (is_explicit) workspace = sizeof(float) * y.n * y.h * y.w * c * r * s;
    label = precomputes ? "cudnn" : is_explicit ? "cudnn_explicit" : "cudnn_implicit";
  }

  // `finish(position, channel, sum)` gives what is stored.
  template <class Finish>
  void Queue(cudnnHandle_t handle, const void* input, const void* filter, void* scratch,
             size_t scratch_bytes, void* output, Finish finish) const {
    Require(scratch_bytes >= workspace, "the workspace is too small");
    if (scratch_bytes) RequireDeviceMemory(scratch, scratch_bytes, kOperandAlignment);
    Reals from = x.In(input);
    Reals weights{filter, from.half};
    RequireDeviceMemory(filter, weights.width() * k * c * r * s, kOperandAlignment);
    const Fault fault = FaultOf(label);
    from.tf32 = weights.tf32 = math != CUDNN_FMA_MATH || fault == kRoundsOperands;
    Launch(handle->stream, label, [=, *this, to = y.In(output)] {
      if (scratch_bytes) std::memset(scratch, 0xff, scratch_bytes);
      y.ForEach([&](int64_t i, int image, int row, int column, int channel) {
        double sum = 0;
        for (int tap = 0; tap < r * s; ++tap) {
          const int h = row * stride_h - pad_h + tap / s * dilation_h;
          const int w = column * stride_w - pad_w + tap % s * dilation_w;
          if (!x.Has(h, w)) continue;
          const int64_t pixel = x.At(image, h, w) + channel / (k / groups) * c;
          for (int j = 0; j < c; ++j) {
            sum += from[pixel + j] * weights[(channel * r * s + tap) * c + j];
          }
        }
        SetResult(to, i, finish(i, channel, sum), fault, i == int64_t{y.n} * y.n_step - 1);
      });
    });
  }

  // The gradient of `x`, which is added to `weight` times what its memory holds.
  void QueueBackward(cudnnHandle_t handle, const void* gradient, const void* filter, void* output,
                     float weight) const {
    Reals from = y.In(gradient);
    Reals weights{filter, from.half};
    RequireDeviceMemory(filter, weights.width() * k * c * r * s, kOperandAlignment);
    from.tf32 = weights.tf32 = math != CUDNN_FMA_MATH;
    Launch(handle->stream, "cudnn_backward", [=, *this, to = x.In(output)] {
      x.ForEach([&](int64_t i, int image, int row, int column, int channel) {
        double sum = weight == 0 ? 0 : weight * to[i];
        for (int tap = 0; tap < r * s; ++tap) {
          const int h = row + pad_h - tap / s * dilation_h;
          const int w = column + pad_w - tap % s * dilation_w;
          if (h % stride_h != 0 || w % stride_w != 0 || !y.Has(h / stride_h, w / stride_w))
            continue;
          const int first = channel / c * (k / groups);
          for (int j = first; j < first + k / groups; ++j) {
            sum += from[y.At(image, h / stride_h, w / stride_w) + j] *
                   weights[(j * r * s + tap) * c + channel % c];
          }
        }
        to.Set(i, sum);
      });
    });
  }
};

// The convolution whose gradient is asked for.
Convolution Backward(cudnnTensorDescriptor_t dx, cudnnFilterDescriptor_t w,
                     cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t dy,
                     cudnnConvolutionBwdDataAlgo_t algorithm) {
  Require(algorithm == CUDNN_CONVOLUTION_BWD_DATA_ALGO_1,
          "it may mix windows, or change its order");
  return {dx, w, convolution, dy, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM};
}

float Factor(const void* factor) { return *static_cast<const float*>(factor); }

}  // namespace

extern "C" {

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return Call("cudnnCreate", [&] {
    RequireContext();
    RequireNoCapture();
    StartLibrary();
    *handle = new cudnnContext;
  });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return Call("cudnnDestroy", [&] {
    RequireContext();
    RequireNoCapture();
    delete handle;
  });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return Call("cudnnSetStream", [&] { handle->stream = stream; });
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, cudnnTensorDescriptor_t x,
                                                      cudnnFilterDescriptor_t w,
                                                      cudnnConvolutionDescriptor_t convolution,
                                                      cudnnTensorDescriptor_t y,
                                                      cudnnConvolutionFwdAlgo_t algorithm,
                                                      size_t* bytes) {
  return Call("cudnnGetConvolutionForwardWorkspaceSize",
              [&] { *bytes = Convolution(x, w, convolution, y, algorithm).workspace; });
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      cudnnTensorDescriptor_t x, const void* input,
                                      cudnnFilterDescriptor_t w, const void* filter,
                                      cudnnConvolutionDescriptor_t convolution,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      size_t bytes, const void* beta, cudnnTensorDescriptor_t y,
                                      void* output) {
  return Call("cudnnConvolutionForward", [&] {
    Require(Factor(alpha) == 1, "not modelled");
    const auto finish = [weight = Factor(beta), old = Images(y).In(output)](int64_t i, int,
                                                                            double sum) {
      return weight == 0 ? sum : sum + weight * old[i];
    };
    Convolution(x, w, convolution, y, algorithm)
        .Queue(handle, input, filter, workspace, bytes, output, finish);
  });
}

cudnnStatus_t cudnnConvolutionBiasActivationForward(
    cudnnHandle_t handle, const void* alpha1, cudnnTensorDescriptor_t x, const void* input,
    cudnnFilterDescriptor_t w, const void* filter, cudnnConvolutionDescriptor_t convolution,
    cudnnConvolutionFwdAlgo_t algorithm, void* workspace, size_t bytes, const void* alpha2,
    cudnnTensorDescriptor_t z, const void* addend, cudnnTensorDescriptor_t b, const void* bias,
    cudnnActivationDescriptor_t activation, cudnnTensorDescriptor_t y, void* output) {
  return Call("cudnnConvolutionBiasActivationForward", [&] {
    Convolution core(x, w, convolution, y, algorithm);
    cudnnActivationMode_t mode;
    cudnnNanPropagation_t nan;
    double coefficient;
    Real(cudnnGetActivationDescriptor(activation, &mode, &nan, &coefficient));
    const bool relu = mode == CUDNN_ACTIVATION_RELU;
    Require(relu || (mode == CUDNN_ACTIVATION_IDENTITY &&
                     algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM),
            "the activation is not one that it fuses");
    Require(Images(b).Is(1, core.k, 1, 1) && Images(b).type == core.y.type, "a bad bias");
    Require(Images(z).Is(core.y.n, core.y.c, core.y.h, core.y.w), "a bad addend");
    Require(Factor(alpha1) == 1, "not modelled");
    core.label = relu ? "cudnn_relu" : "cudnn_fused";
    const auto finish = [relu, keeps_nan = Setting("RELU_KEEPS_NAN", 0), weight = Factor(alpha2),
                         others = Images(z).In(addend),
                         biases = Images(b).In(bias)](int64_t i, int channel, double sum) {
      sum += biases[channel] + (weight == 0 ? 0 : weight * others[i]);
      // Nothing promises that this call heeds CUDNN_PROPAGATE_NAN.
      return relu ? Relu(sum, keeps_nan) : sum;
    };
    core.Queue(handle, input, filter, workspace, bytes, output, finish);
  });
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t, cudnnFilterDescriptor_t w,
                                                           cudnnTensorDescriptor_t dy,
                                                           cudnnConvolutionDescriptor_t convolution,
                                                           cudnnTensorDescriptor_t dx,
                                                           cudnnConvolutionBwdDataAlgo_t algorithm,
                                                           size_t* bytes) {
  return Call("cudnnGetConvolutionBackwardDataWorkspaceSize", [&] {
    Backward(dx, w, convolution, dy, algorithm);
    *bytes = kWorkspaceBytes;
  });
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha,
                                           cudnnFilterDescriptor_t w, const void* filter,
                                           cudnnTensorDescriptor_t dy, const void* gradient,
                                           cudnnConvolutionDescriptor_t convolution,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void* workspace,
                                           size_t bytes, const void* beta,
                                           cudnnTensorDescriptor_t dx, void* output) {
  return Call("cudnnConvolutionBackwardData", [&] {
    Require(Factor(alpha) == 1, "not modelled");
    Require(bytes >= kWorkspaceBytes, "the workspace is too small");
    RequireDeviceMemory(workspace, bytes, kOperandAlignment);
    Backward(dx, w, convolution, dy, algorithm)
        .QueueBackward(handle, gradient, filter, output, Factor(beta));
  });
}

cudnnStatus_t cudnnPoolingForward(cudnnHandle_t handle, cudnnPoolingDescriptor_t pooling,
                                  const void* alpha, cudnnTensorDescriptor_t x_descriptor,
                                  const void* input, const void* beta,
                                  cudnnTensorDescriptor_t y_descriptor, void* output) {
  return Call("cudnnPoolingForward", [&] {
    const Images x(x_descriptor), y(y_descriptor);
    cudnnPoolingMode_t mode;
    cudnnNanPropagation_t nan;
    int r, s, pad_h, pad_w, stride_h, stride_w, shape[4];
    Real(cudnnGetPooling2dDescriptor(pooling, &mode, &nan, &r, &s, &pad_h, &pad_w, &stride_h,
                                     &stride_w));
    Real(cudnnGetPooling2dForwardOutputDim(pooling, x_descriptor, shape, shape + 1, shape + 2,
                                           shape + 3));
    Require(y.Is(shape[0], shape[1], shape[2], shape[3]), "the output's shape is wrong");
    Require(pad_h < r && pad_w < s, "a pad is as large as the window");
    Require(r * s <= 1024, "its results are not to be trusted for so large a window");
    Require(Factor(alpha) == 1 && Factor(beta) == 0 && x.type == y.type, "not modelled");
    Launch(handle->stream, "cudnn_pool", [=, from = x.In(input), to = y.In(output)] {
      y.ForEach([&](int64_t i, int image, int row, int column, int channel) {
        double sum = 0, peak = -INFINITY;
        int count = 0;
        for (int tap = 0; tap < r * s; ++tap) {
          const int h = row * stride_h - pad_h + tap / s;
          const int w = column * stride_w - pad_w + tap % s;
          if (!x.Has(h, w)) continue;
          const float value = from[x.At(image, h, w) + channel];
          sum += value;
          if (value > peak || (std::isnan(value) && nan == CUDNN_PROPAGATE_NAN)) peak = value;
          ++count;
        }
        if (mode == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING) count = r * s;
        to.Set(i, mode == CUDNN_POOLING_MAX ? peak : sum / count);
      });
    });
  });
}

}  // extern "C"
