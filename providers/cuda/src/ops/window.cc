// Convolutions and pools, which are channels-last by now.

#include <algorithm>

#include "ops/cudnn_calls.h"

namespace epforge::cuda {
namespace {

void DescribeAxes(const Launcher& l, SlidingAxis (&axes)[kSpatialAxes]) {
  const Window& window = l.op.As<Window>();
  std::fill_n(axes, kSpatialAxes, SlidingAxis{DivisorOf(1), 1, 1, 1, 1, 0, 0});
  const size_t rank = window.kernel.size();
  for (size_t i = 0; i < rank; ++i) {
    const int64_t input = l.In(0).shape[i + 1];
    const int64_t output = l.Out().shape[i + 1];
    axes[kSpatialAxes - rank + i] = {DivisorOf(output),   input,
                                     window.kernel[i],    window.strides[i],
                                     window.dilations[i], window.pads_begin[i],
                                     window.pads_end[i]};
  }
}

// With ONNX's second axis last. Most constants were stored so when the session was created.
Tensor ChannelsLastWeight(const Launcher& l) {
  const Tensor weight = l.In(1);
  View view = View::Whole(weight.shape);
  for (Shape* entries : {&view.shape, &view.strides}) {
    std::rotate(entries->begin() + 1, entries->begin() + 2, entries->end());
  }
  const bool same_order = weight.shape[1] == 1 || ElementCount(l.op.As<Window>().kernel) == 1;
  if (l.step.weight_is_channels_last || same_order) return {weight.data, weight.type, view.shape};
  return Materialized(l, weight, view);
}

void LaunchConvolution(const Launcher& l, Function function) {
  const Tensor x = l.In(0);
  const Tensor weight = ChannelsLastWeight(l);
  const int64_t groups = l.op.As<Window>().groups;
  Convolve convolve{{},
                    function,
                    x.shape.back(),
                    x.shape.back() / groups,
                    DivisorOf(l.Out().shape.back() / groups),
                    x.data,
                    weight.data,
                    FinishOf(l, l.In(2).data)};
  DescribeAxes(l, convolve.axes);
  // A depthwise convolution has no matrix product for cuDNN to speed up. Here it takes one launch,
  // also with the Clip that usually follows it, which cuDNN cannot fuse.
  const bool depthwise = groups > 1 && convolve.inputs_per_group == 1;
  const bool suits_cudnn = function == Function::kConv && !depthwise && x.shape.size() <= 4;
  if (suits_cudnn && ConvolveWithCudnn(l, convolve)) return;
  l.RunThreads("Convolve", Suffix(x.type), convolve.finish.count, convolve);
}

void LaunchPool(const Launcher& l, Function function) {
  const Tensor x = l.In(0);
  const bool count_pads = l.op.As<Window>().count_pads;
  Pooling pooling{{},     function,    count_pads, l.Out().Count(), DivisorOf(x.shape.back()),
                  x.data, l.Out().data};
  DescribeAxes(l, pooling.axes);
  if (x.shape.size() <= 4 && PoolWithCudnn(l, pooling)) return;
  l.RunThreads("Pooling", Suffix(x.type), pooling.count, pooling);
}

const KernelRegistration kRegistration{
    EPFORGE_CUDA_KERNEL(AveragePool, LaunchPool, kFloats),
    EPFORGE_CUDA_KERNEL(Conv, LaunchConvolution, kFloats),
    EPFORGE_CUDA_KERNEL(ConvTranspose, LaunchConvolution, kFloats),
    EPFORGE_CUDA_KERNEL(MaxPool, LaunchPool, kFloats),
};

}  // namespace
}  // namespace epforge::cuda
