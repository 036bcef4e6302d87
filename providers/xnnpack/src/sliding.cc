#include "sliding.h"

#include "layers/weights.h"

namespace epforge::xnnpack {
namespace {

constexpr size_t kElementsPerTask = 8192;
constexpr size_t kCacheLine = 64;

}  // namespace

Sliding::Sliding(const Lowering& lowering, const void* padding)
    : op_(lowering.op),
      window_(Planar(op_.As<Window>())),
      input_(PlanarImage(lowering.InputShape())),
      output_(PlanarImage(lowering.OutputShape())),
      padding_(padding),
      pixel_bytes_(input_[3] * SizeOf(lowering.graph.TypeOf(op_.output))) {
  // The loops are fastest on many pixels of one row.
  const size_t width = output_[2];
  const size_t wanted = std::max<size_t>(kElementsPerTask / input_[3], 16);
  pixels_per_task_ = RoundUp(wanted, width <= 4 * wanted ? width : 4);
  tasks_ = CeilDivide(ElementCount(output_, 0, 3), pixels_per_task_);
  threads_ = std::min(lowering.threads, tasks_);
  size_t taps = 1;
  for (size_t axis : {0, 1}) {
    taps *= padding ? window_.kernel[axis] : std::min(window_.kernel[axis], input_[axis + 1]);
  }
  bytes_per_thread_ = RoundUp(taps * sizeof(Tap), kCacheLine);
}

void Sliding::Run(const Frame& frame, const Body& body) const {
  const size_t pixels = ElementCount(output_, 0, 3);
  frame.threads.For(tasks_, [&](size_t task, size_t thread) {
    Visit(frame, task * pixels_per_task_, std::min(pixels, (task + 1) * pixels_per_task_),
          reinterpret_cast<Tap*>(frame.scratch + thread * bytes_per_thread_), body);
  });
}

Sliding::Reach Sliding::ReachOf(size_t axis, int64_t position) const {
  const int64_t start = position * window_.strides[axis] - window_.pads_begin[axis];
  const auto taps_before = [&](int64_t limit) -> int64_t {
    if (limit <= start) return 0;
    if (limit - start >= window_.Span(axis)) return window_.kernel[axis];
    return CeilDivide(limit - start, window_.dilations[axis]);
  };
  const int64_t extent = input_[axis + 1];
  return {start, taps_before(0), taps_before(extent), taps_before(extent + window_.pads_end[axis])};
}

void Sliding::Visit(const Frame& frame, int64_t begin, int64_t end, Tap* taps,
                    const Body& body) const {
  const int64_t width = output_[2];
  const size_t channels = input_[3];
  const size_t step = window_.strides[1] * channels;
  // The last column whose window ends within the image.
  const int64_t last_whole =
      (input_[2] + window_.pads_begin[1] - window_.Span(1)) / window_.strides[1];
  for (int64_t line = begin / width; line * width < end; ++line) {
    const char* image =
        frame.At(op_.inputs[0]) + line / output_[1] * input_[1] * input_[2] * pixel_bytes_;
    const Reach down = ReachOf(0, line % output_[1]);
    const int64_t stop = std::min(width, end - line * width);
    for (int64_t column = std::max<int64_t>(begin - line * width, 0); column < stop;) {
      const Reach across = ReachOf(1, column);
      const int64_t wide = across.last - across.first;
      const size_t pitch = padding_ ? window_.kernel[1] : wide;
      const size_t count = pitch * (padding_ ? window_.kernel[0] : down.last - down.first);
      if (padding_) std::fill_n(taps, count, Tap{padding_, 0});
      Tap* row_taps = padding_ ? taps + down.first * pitch + across.first : taps;
      for (int64_t i = down.first; i < down.last; ++i, row_taps += pitch) {
        const int64_t start = (down.start + i * window_.dilations[0]) * input_[2] + across.start;
        for (int64_t j = 0; j < wide; ++j) {
          const int64_t pixel = start + (across.first + j) * window_.dilations[1];
          row_taps[j] = {image + pixel * pixel_bytes_, step};
        }
      }
      const size_t pixels = wide == window_.kernel[1] ? std::min(stop, last_whole + 1) - column : 1;
      char* output = frame.At(op_.output) + (line * width + column) * pixel_bytes_;
      body({taps, count, pixels, channels, output}, down.padded * across.padded);
      column += pixels;
    }
  }
}

}  // namespace epforge::xnnpack
