// What the host hands to each kernel. nvcc and the host's compiler both read this file.
#pragma once

#include <cstdint>

namespace epforge::cuda {

// Axes of extent 1 are dropped, so a tensor with more would have over 2^40 elements.
inline constexpr int kMaxRank = 40;
inline constexpr int kSpatialAxes = 3;
inline constexpr uint32_t kWarp = 32;
inline constexpr uint32_t kMaxBlock = 1024;

// Below this, a `Divisor` divides by multiplying, since a GPU has no instruction for division.
inline constexpr int64_t kQuickDivision = int64_t{1} << 31;

struct Divisor {
  int64_t value;
  uint32_t multiplier;
  uint32_t shift;
};

inline Divisor DivisorOf(int64_t value) {
  if (value >= kQuickDivision) return {value, 0, 0};
  uint32_t shift = 0;
  while ((int64_t{1} << shift) < value) ++shift;
  const uint64_t excess = (int64_t{1} << shift) - value;
  return {value, static_cast<uint32_t>((excess << 32) / value + 1), shift};
}

// Visits a shape in row-major order, and follows a position in each of `N` tensors.
template <int N>
struct Walk {
  int64_t count;
  int rank;
  Divisor extents[kMaxRank];
  int64_t strides[kMaxRank][N];
};

// A number for whichever type the kernel computes in.
struct Scalar {
  float real;
  int64_t integer;
};

// clang-format off
enum class Function {
  kAbs, kNeg, kExp, kLog, kSin, kCos, kFloor, kCeil, kRound, kReciprocal, kSqrt, kErf, kSign,
  kRelu, kSigmoid, kTanh, kGelu, kGeluTanh, kHardSwish, kSoftplus, kMish, kSilu, kNot,
  kLeakyRelu, kElu, kClip, kTan, kAsin, kAcos, kAtan, kSinh, kCosh, kAsinh, kAcosh, kAtanh,
  kAdd, kSub, kMul, kDiv, kPow, kFmod, kMax, kMin, kAnd, kOr, kEqual, kGreater, kGreaterOrEqual,
  kReduceSum, kReduceMean, kReduceMax, kReduceMin, kArgMax, kArgMin,
  kSoftmax, kLogSoftmax, kMaxPool, kAveragePool, kConv, kConvTranspose,
};
// clang-format on

enum class Element { kF32, kF16, kBF16, kF64, kI8, kU8, kI16, kI32, kI64, kBool };

struct Unary {
  int64_t count;
  Function function;
  // Clip's bounds, or the coefficients alpha and scale.
  Scalar first, second;
  const void* x = nullptr;
  void* y = nullptr;
};

struct Binary {
  Walk<2> walk;
  Function function;
  const void *a = nullptr, *b = nullptr;
  void* y = nullptr;
};

struct Where {
  Walk<3> walk;
  const void *condition = nullptr, *a = nullptr, *b = nullptr;
  void* y = nullptr;
};

struct Cast {
  int64_t count;
  Element to;
  const void* x = nullptr;
  void* y = nullptr;
};

struct Copy {
  Walk<2> walk;
  const void* x = nullptr;
  void* y = nullptr;
};

struct Fill {
  int64_t count;
  uint64_t bits;
  void* y = nullptr;
};

// The input is [outer, extent, inner], and the output [outer, picks, inner].
struct Gather {
  int64_t count;
  int64_t extent;
  Divisor picks, inner;
  bool wide_indices;
  const void *x = nullptr, *indices = nullptr;
  void* y = nullptr;
};

// Row `i` of `x` goes to row `indices[i]` of `y`. `Accumulate` combines the two by `function`.
struct Scatter {
  int64_t count;
  Divisor width;
  Function function;
  const void *x = nullptr, *indices = nullptr;
  void* y = nullptr;
};

struct Accumulate : Scatter {};

// One round of a merge sort of each row's indices. `from` is sorted in stretches of `run`, and is
// null before the first round. Only the first `kept` of a row go to `y`.
struct SortRound {
  int64_t count;
  Divisor length;
  int64_t run, kept;
  bool descending;
  const void *x = nullptr, *from = nullptr;
  void* y = nullptr;
};

// A tensor as rows, each of which is reduced by one block or by one thread.
struct Rows {
  Walk<1> across, along;
  bool thread_for_each;
};

struct Reduce {
  Rows rows;
  Function function;
  const void* x = nullptr;
  void* y = nullptr;
};

struct Softmax {
  Rows rows;
  Function function;
  const void* x = nullptr;
  void* y = nullptr;
};

// Turns the contiguous scores in `y` into attention's weights, as the core's `Attending` says.
struct Weigh {
  Rows rows;
  // Where each row begins in the bias and in the mask, and the steps along it.
  Walk<2> starts;
  int64_t bias_step, mask_step;
  float fill;
  bool hides_where_true, adds_last, zeroes_nan;
  const void *bias = nullptr, *mask = nullptr;
  void* y = nullptr;
};

// The rows are contiguous. `scale` and `bias` may be null.
struct LayerNorm {
  Rows rows;
  float epsilon;
  const void *x = nullptr, *scale = nullptr, *bias = nullptr;
  void* y = nullptr;
};

struct BatchNorm {
  int64_t count;
  Divisor channels, inner;
  float epsilon;
  const void *x = nullptr, *scale = nullptr, *bias = nullptr, *mean = nullptr, *variance = nullptr;
  void* y = nullptr;
};

// Makes a channels-last result `clamp(y + bias + residual)`. The two addends may be null.
struct Finish {
  int64_t count;
  Divisor channels;
  float low, high;
  const void *bias = nullptr, *residual = nullptr;
  void* y = nullptr;
};

// Where a batch of matrices has its elements.
struct MatrixSteps {
  int64_t batch, row, column;
};

// `alpha a b + beta addend`, then `finish`. The addend is laid out as the result is, or is null.
struct Multiply {
  Divisor rows;
  int64_t depth;
  MatrixSteps a_steps, b_steps;
  float alpha, beta;
  const void *a = nullptr, *b = nullptr, *addend = nullptr;
  Finish finish = {};
};

// The factors are int8 [batch, rows, depth] and [batch, columns, depth].
struct MultiplyBytes {
  int64_t count;
  Divisor rows, columns;
  int64_t depth;
  const void *a = nullptr, *b = nullptr;
  void* y = nullptr;
};

struct SlidingAxis {
  Divisor output;
  int64_t input, kernel, stride, dilation, pad_begin, pad_end;
};

// Tensors and weights are channels-last. Fewer spatial axes get leading ones of extent 1.
struct Convolve {
  SlidingAxis axes[kSpatialAxes];
  Function function;
  int64_t input_channels, inputs_per_group;
  Divisor outputs_per_group;
  const void *x = nullptr, *weight = nullptr;
  Finish finish = {};
};

struct Pooling {
  SlidingAxis axes[kSpatialAxes];
  Function function;
  bool count_pads;
  int64_t count;
  Divisor channels;
  const void* x = nullptr;
  void* y = nullptr;
};

}  // namespace epforge::cuda
