// The loops that XNNPACK lacks, or in which it loses a NaN. kernels.cc is compiled once for each
// instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

namespace epforge::xnnpack {

// Winograd's F(n x n, 3 x 3) works on planes: one for each of the (n + 2)^2 places in a tile, and
// one more, whose product tells how large the terms of the tile's sums are.
// Every transform needs this many channels.
inline constexpr size_t kMinWinogradChannels = 16;
inline constexpr size_t kMaxWinogradPixels = 36;
// Rounding errors stop shrinking near the subnormal numbers, so smaller scales count as this.
inline constexpr float kLeastWinogradScale = 0x1p-116f;

struct WinogradFilters {
  size_t inputs;
  size_t outputs;
  // For each output, nine rows of inputs.
  const float* taps;
  const float* bias;
  // No weight's magnitude exceeds the product of its input's scale and its output's.
  const float* input_scales;
  const float* output_scales;
  // For each output, how far its weights' signs alone let a partial sum stray, per input channel.
  const float* drifts;
  // A sum is kept if its terms' magnitudes add up to this part of the planes' largest value.
  float least_share;
};

struct WinogradTile {
  const float* pixels[kMaxWinogradPixels];
  // How many of its outputs lie within the image.
  size_t rows;
  size_t columns;
  // The input transform sets these two. Channels that cancel each other leave their rounding in the
  // planes, but not their size. `hidden` times an output's scale, and `loudness` times its drift,
  // estimate the partial sums.
  float hidden;
  float loudness;
};

struct WinogradOutput {
  float* data;
  // Null, or laid out as `data` is.
  const float* residual;
  size_t row_stride;
  float low;
  float high;
};

struct WinogradTransforms {
  size_t tile;
  // For one output. Behind its planes it writes another, with each channel's largest magnitude.
  void (*weights)(const float* taps, size_t channels, float* planes, size_t plane_stride);
  void (*input)(const WinogradFilters&, WinogradTile&, float* planes, size_t plane_stride);
  void (*output)(const WinogradFilters&, const WinogradTile&, const float* planes,
                 size_t plane_stride, const WinogradOutput&);
};

// Where one place in a window reads a run's first pixel, and how many elements on the next.
struct Tap {
  const void* start;
  size_t step;
};

// Windows that follow each other in a row, and have the same taps.
struct WindowRun {
  const Tap* taps;
  size_t count;
  size_t pixels;
  size_t channels;
  void* output;
};

struct DepthwiseFilters {
  // For each tap, a row of channels.
  const float* weights;
  const float* bias;
  float low;
  float high;
};

struct Activations {
  template <class... Coefficients>
  using Loop = void(const float* x, float* y, size_t count, Coefficients...);

  Loop<>* erf;
  Loop<>* gelu;
  Loop<>* gelu_tanh;
  Loop<>* hard_swish;
  Loop<>* sigmoid;
  Loop<>* silu;
  Loop<>* tanh;
  Loop<float /*low*/, float /*high*/>* clip;
  Loop<float /*alpha*/, float /*scale*/>* elu;
  Loop<float /*slope*/>* leaky_relu;
};

inline constexpr size_t kSoftmaxColumns = 64;

// It includes 0.
struct Range {
  float least;
  // NaN if any element is.
  float most;
};

struct VectorKernels {
  WinogradTransforms winograd2;
  WinogradTransforms winograd4;
  Activations activations;
  void (*max_pool)(const WindowRun&);
  void (*average_pool)(const WindowRun&, size_t count);
  void (*depthwise)(const WindowRun&, const DepthwiseFilters&);
  // `y` may be `a`.
  void (*add_clamp)(const float* a, const float* b, float* y, size_t count, float low, float high);
  // `scale` and `bias` may be null.
  void (*layer_norm)(const float* x, const float* scale, const float* bias, float* y, size_t count,
                     float epsilon);
  void (*rms_norm)(const float* x, const float* scale, float* y, size_t count, float epsilon);
  void (*rotate)(const float* x, const float* cosines, const float* sines, float* y, size_t pairs,
                 bool interleaved);
  // Of `x * scale + bias`. `y` may be `x`, and `bias` may be null.
  void (*softmax)(const float* x, float* y, size_t count, float scale, const float* bias);
  // Down each of a matrix's first `columns`, which are at most `kSoftmaxColumns`.
  void (*softmax_columns)(const float* x, float* y, size_t rows, size_t columns, size_t stride);
  Range (*range)(const float* x, size_t count);
  // `lowest` is -128 for int8, and 0 for uint8.
  void (*quantize)(const float* x, uint8_t* y, size_t count, float scale, int zero_point,
                   int lowest);
  void (*dequantize)(const uint8_t* x, float* y, size_t count, float scale, int zero_point,
                     int lowest);
};

extern const VectorKernels kBaselineKernels;
extern const VectorKernels kAvx2Kernels;
extern const VectorKernels kAvx512Kernels;

// The best that this CPU runs.
const VectorKernels& Vectors();

}  // namespace epforge::xnnpack
