// Convolutions and pools, a thread for each output element. They do what cuDNN is not given.
#pragma once

#include "finish.h"

namespace epforge::cuda {

// One output pixel's window.
class Sliding {
 public:
  // `pixel` counts through the whole batch.
  EPFORGE_DEVICE Sliding(const SlidingAxis (&axes)[kSpatialAxes], int64_t pixel) : axes_(axes) {
    for (int i = kSpatialAxes - 1; i >= 0; --i) place_[i] = Split(pixel, axes[i].output);
    image_ = pixel;
  }

  // Calls `visit(tap, input pixel)` for each tap of the kernel that meets the input.
  template <class Visit>
  EPFORGE_DEVICE void ForEachTap(bool transposed, const Visit& visit) const {
    for (int64_t i = 0; i < axes_[0].kernel; ++i) {
      const int64_t plane = Source(0, i, image_, transposed);
      for (int64_t j = 0; plane >= 0 && j < axes_[1].kernel; ++j) {
        const int64_t row = Source(1, j, plane, transposed);
        for (int64_t k = 0; row >= 0 && k < axes_[2].kernel; ++k) {
          const int64_t pixel = Source(2, k, row, transposed);
          if (pixel >= 0) visit((i * axes_[1].kernel + j) * axes_[2].kernel + k, pixel);
        }
      }
    }
  }

  // The input pixel that a convolution's tap meets. Negative where it meets the padding.
  EPFORGE_DEVICE int64_t PixelAt(int64_t i, int64_t j, int64_t k) const {
    const int64_t plane = Source(0, i, image_, false);
    const int64_t row = plane < 0 ? -1 : Source(1, j, plane, false);
    return row < 0 ? -1 : Source(2, k, row, false);
  }

  // The taps that meet the input or its pads. A pool's last window may reach past those.
  EPFORGE_DEVICE int64_t CountPaddedTaps() const {
    int64_t count = 1;
    for (int i = 0; i < kSpatialAxes; ++i) {
      const SlidingAxis& axis = axes_[i];
      const int64_t room = axis.pad_begin + axis.input + axis.pad_end - place_[i] * axis.stride;
      count *= Clamp<int64_t>((room - 1) / axis.dilation + 1, 0, axis.kernel);
    }
    return count;
  }

 private:
  // Extends `outer`, a position among the earlier axes, by this axis. Negative where there is none.
  EPFORGE_DEVICE int64_t Source(int i, int64_t tap, int64_t outer, bool transposed) const {
    const SlidingAxis& axis = axes_[i];
    const int64_t reach = tap * axis.dilation - axis.pad_begin;
    int64_t at;
    if (transposed) {
      const int64_t spread = place_[i] - reach;
      at = spread % axis.stride == 0 ? spread / axis.stride : -1;
    } else {
      at = place_[i] * axis.stride + reach;
    }
    return at >= 0 && at < axis.input ? outer * axis.input + at : -1;
  }

  const SlidingAxis (&axes_)[kSpatialAxes];
  int64_t place_[kSpatialAxes];
  int64_t image_;
};

// The weight is [outputs, taps, inputs of a group], or if transposed [inputs, taps, outputs of
// one].
template <class T>
EPFORGE_DEVICE void ConvolveElement(const Convolve& a) {
  const int64_t i = ThreadIndex();
  if (i >= a.finish.count) return;
  int64_t pixel = i;
  const int64_t channel = Split(pixel, a.finish.channels);
  int64_t group = channel;
  const int64_t member = Split(group, a.outputs_per_group);
  const int64_t first_input = group * a.inputs_per_group;

  const bool transposed = a.function == Function::kConvTranspose;
  const int64_t taps = a.axes[0].kernel * a.axes[1].kernel * a.axes[2].kernel;
  const int64_t tap_step = transposed ? a.outputs_per_group.value : a.inputs_per_group;
  const int64_t input_step = transposed ? taps * tap_step : 1;
  const int64_t start = transposed ? first_input * input_step + member : channel * taps * tap_step;
  Total<float> sum;
  Sliding(a.axes, pixel).ForEachTap(transposed, [&](int64_t tap, int64_t source) {
    const int64_t x = source * a.input_channels + first_input;
    const int64_t weight = start + tap * tap_step;
    for (int64_t c = 0; c < a.inputs_per_group; ++c) {
      sum.Add(Load<T>(a.x, x + c) * Load<T>(a.weight, weight + c * input_step));
    }
  });
  StoreFinished<T>(a.finish, i, channel, {{sum.Get()}});
}

// Each output channel has the input channel of its own number, so neighbours read neighbours.
template <class Pack>
EPFORGE_DEVICE void ConvolveChannels(const Convolve& a) {
  using T = ElementOf<Pack>;
  const int64_t i = ThreadIndex();
  int64_t pixel = i * kLanes<Pack>;
  if (pixel >= a.finish.count) return;
  const int64_t channel = Split(pixel, a.finish.channels);
  const int64_t taps = a.axes[0].kernel * a.axes[1].kernel * a.axes[2].kernel;
  Floats<Pack> sums{};
  const bool transposed = a.function == Function::kConvTranspose;
  Sliding(a.axes, pixel).ForEachTap(transposed, [&](int64_t tap, int64_t source) {
    const auto x = LoadVector<T, kLanes<Pack>>(a.x, source * a.input_channels + channel);
    const auto w = LoadSome<T, kLanes<Pack>>(a.weight, channel * taps + tap, taps, kLanes<Pack>);
    sums = EachLane<Pack>([&](int lane) { return sums.at[lane] + x.at[lane] * w.at[lane]; });
  });
  StoreFinished<Pack>(a.finish, i, channel / kLanes<Pack>, sums);
}

template <class Pack>
EPFORGE_DEVICE void Run(const Convolve& a) {
  if constexpr (kLanes<Pack> == 1) {
    ConvolveElement<Pack>(a);
  } else {
    ConvolveChannels<Pack>(a);
  }
}

template <class T>
EPFORGE_DEVICE void Run(const SumTaps& a) {
  const int64_t i = ThreadIndex();
  if (i >= a.finish.count) return;
  int64_t pixel = i;
  const int64_t channel = Split(pixel, a.finish.channels);
  int64_t group = channel;
  const int64_t member = Split(group, a.outputs_per_group);
  const int64_t taps = a.axes[0].kernel * a.axes[1].kernel * a.axes[2].kernel;
  Total<float> sum;
  Sliding(a.axes, pixel).ForEachTap(/*transposed=*/true, [&](int64_t tap, int64_t source) {
    const int64_t share = (group * a.input_pixels + source) * taps + tap;
    sum.Add(Load<F32>(a.x, share * a.outputs_per_group.value + member));
  });
  StoreFinished<T>(a.finish, i, channel, {{sum.Get()}});
}

template <class Pack>
EPFORGE_DEVICE void Run(const Pooling& a) {
  const int64_t i = ThreadIndex();
  if (i >= a.count) return;
  int64_t pixel = i;
  const int64_t channel = Split(pixel, a.channels);
  const Sliding window(a.axes, pixel);
  Total<float> sums[kLanes<Pack>];
  int64_t count = 0;
  Floats<Pack> peaks = EachLane<Pack>([](int) { return -INFINITY; });
  window.ForEachTap(false, [&](int64_t, int64_t source) {
    const Floats<Pack> x = LoadPack<Pack>(a.x, source * a.channels.value + channel);
    ++count;
    peaks = EachLane<Pack>([&](int lane) {
      sums[lane].Add(x.at[lane]);
      return Exceeds(x.at[lane], peaks.at[lane]) ? x.at[lane] : peaks.at[lane];
    });
  });
  if (a.count_pads) count = window.CountPaddedTaps();
  const auto result = [&](int lane) {
    return a.function == Function::kMaxPool ? peaks.at[lane] : sums[lane].Get() / count;
  };
  StorePack<Pack>(a.y, i, EachLane<Pack>(result));
}

}  // namespace epforge::cuda
