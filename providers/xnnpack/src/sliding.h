// The windows of a pool or a depthwise convolution, as they slide over channels-last images.
#pragma once

#include "lowering.h"
#include "simd/kernels.h"

namespace epforge::xnnpack {

class Sliding {
 public:
  // `padded_taps` counts a window's taps in the image or in its pads. With ceil_mode, and where the
  // kernel is larger than the padded image, a window reaches beyond both.
  using Body = std::function<void(const WindowRun&, size_t padded_taps)>;

  // A tap in the padding reads the pixel `padding`, or is left out if that is null.
  Sliding(const Lowering& lowering, const void* padding);

  size_t scratch_bytes() const { return threads_ * bytes_per_thread_; }
  void Run(const Frame& frame, const Body& body) const;

 private:
  // Along one axis, the taps from `first` up to `last` are in the image.
  struct Reach {
    int64_t start, first, last, padded;
  };

  Reach ReachOf(size_t axis, int64_t position) const;
  void Visit(const Frame& frame, int64_t begin, int64_t end, Tap* taps, const Body& body) const;

  const Op& op_;
  Window window_;
  Shape input_;
  Shape output_;
  const void* padding_;
  size_t pixel_bytes_;
  size_t pixels_per_task_;
  size_t tasks_;
  size_t threads_;
  size_t bytes_per_thread_;
};

}  // namespace epforge::xnnpack
