#include "ops/window.h"

#include <algorithm>

namespace epforge::cuda {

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

}  // namespace epforge::cuda
