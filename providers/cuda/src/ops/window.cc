// Convolutions and pools, which are channels-last by now.

#include <algorithm>

#include "ops/cudnn_calls.h"
#include "ops/filters.h"

namespace epforge::cuda {
namespace {

void DescribeAxes(Launcher& l, SlidingAxis (&axes)[kSpatialAxes]) {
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

Place ChannelsLastWeight(Launcher& l) {
  if (l.op.packed.count > 0) return PackedFilters(l.op);
  const Tensor weight = l.In(1);
  if (IsChannelsLastAlready(weight.shape)) return weight.data;
  return Materialized(l, weight, ChannelsLastView(weight.shape)).data;
}

void LaunchConvolution(Launcher& l, Function function) {
  const Tensor x = l.In(0);
  const Place weight = ChannelsLastWeight(l);
  const int64_t groups = l.op.As<Window>().groups;
  const Finishing finish = FinishOf(l, l.In(2).data);
  Convolve convolve{{},
                    function,
                    x.shape.back(),
                    x.shape.back() / groups,
                    DivisorOf(l.Out().shape.back() / groups)};
  DescribeAxes(l, convolve.axes);
  // A depthwise convolution has no matrix product for cuDNN to speed up. Here it takes one launch,
  // also with the Clip that usually follows it, which cuDNN cannot fuse.
  const bool depthwise = groups > 1 && convolve.inputs_per_group == 1;
  const bool suits_cudnn = function == Function::kConv && !depthwise && x.shape.size() <= 4;
  if (suits_cudnn && l.candidate < kOurConvolution) {
    return ConvolveWithCudnn(l, convolve, weight, finish);
  }
  l.RunThreads("Convolve", Suffix(x.type), finish.arguments.count, convolve,
               [=, image = x.data](Convolve& bound, const Addresses& at) {
                 bound.x = at(image);
                 bound.weight = at(weight);
                 bound.finish = finish.Bound(at);
               });
}

// cuDNN is the first candidate.
void LaunchPool(Launcher& l, Function function) {
  const Tensor x = l.In(0);
  const bool count_pads = l.op.As<Window>().count_pads;
  Pooling pooling{{}, function, count_pads, l.Out().Count(), DivisorOf(x.shape.back())};
  DescribeAxes(l, pooling.axes);
  if (x.shape.size() <= 4 && l.candidate == 0) return PoolWithCudnn(l, pooling);
  l.RunThreads("Pooling", Suffix(x.type), pooling.count, pooling, Mapping(x.data, l.Out().data));
}

const KernelRegistration kRegistration{
    EPFORGE_CUDA_KERNEL(AveragePool, LaunchPool, kFloats),
    EPFORGE_CUDA_KERNEL(Conv, LaunchConvolution, kFloats),
    EPFORGE_CUDA_KERNEL(ConvTranspose, LaunchConvolution, kFloats),
    EPFORGE_CUDA_KERNEL(MaxPool, LaunchPool, kFloats),
};

}  // namespace
}  // namespace epforge::cuda
