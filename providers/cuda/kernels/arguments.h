// What the host hands to each kernel. nvcc and the host's compiler both read this file.
#pragma once

#include <cstdint>

namespace epforge::cuda {

// Axes of extent 1 are dropped, so a tensor with more would have over 2^40 elements.
inline constexpr int kMaxRank = 40;
inline constexpr int kSpatialAxes = 3;
inline constexpr uint32_t kWarp = 32;
inline constexpr uint32_t kMaxBlock = 1024;
// Of a kernel whose threads need not be any particular number.
inline constexpr uint32_t kBlockSize = 256;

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

// clang-format off
enum class Function {
  kIdentity, kAbs, kNeg, kExp, kLog, kSin, kCos, kFloor, kCeil, kRound, kReciprocal, kSqrt, kErf, kSign,
  kRelu, kSigmoid, kTanh, kGelu, kGeluTanh, kHardSwish, kSoftplus, kMish, kSilu, kNot,
  kLeakyRelu, kElu, kClip, kTan, kAsin, kAcos, kAtan, kSinh, kCosh, kAsinh, kAcosh, kAtanh,
  kAdd, kSub, kMul, kDiv, kPow, kFmod, kMax, kMin, kAnd, kOr, kEqual, kGreater, kGreaterOrEqual,
  kReduceSum, kReduceMean, kReduceMax, kReduceMin, kArgMax, kArgMin,
  kSoftmax, kLogSoftmax, kMaxPool, kAveragePool, kConv, kConvTranspose,
};
// clang-format on

enum class Element { kF32, kF16, kBF16, kF64, kI8, kU8, kI16, kI32, kI64, kBool };

// Of integers and booleans. Floats take a `Chain`.
struct Unary {
  int64_t count;
  Function function;
  // Clip's bounds.
  int64_t low, high;
  const void* x = nullptr;
  void* y = nullptr;
};

inline constexpr int kChainOperands = 4;
inline constexpr int kChainLinks = 8;
// These stand where the index of one of a chain's operands would.
inline constexpr int kOwnResult = -1;
inline constexpr int kOwnNumber = -2;

struct ChainLink {
  Function function;
  bool is_binary;
  // What a binary function takes beside the result so far, and whether that comes first.
  int other;
  bool is_reversed;
  // Clip's bounds, or the coefficients alpha and scale. `first` is also `kOwnNumber`.
  float first, second;
};

// Applies the links in turn to the first operand. The walk counts packs, and gives the positions of
// elements. An operand that `is_spread` has one element for a whole pack.
struct Chain {
  Walk<kChainOperands> walk;
  int length;
  ChainLink links[kChainLinks];
  bool is_spread[kChainOperands];
  const void* x[kChainOperands];
  void* y;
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

// A tensor as rows, each of which is reduced by one block or by one thread. It counts packs.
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

// What attention does to its scores, as the core's `Attending` says. `bias` and `mask` may be null.
struct Masking {
  // Where each row begins in the bias and in the mask, and the steps along it.
  Walk<2> starts;
  int64_t bias_step, mask_step;
  float fill;
  bool hides_where_true, adds_last, zeroes_nan;
  const void *bias = nullptr, *mask = nullptr;
};

// Turns contiguous float32 scores into attention's weights. `y` may be `x`.
struct Weigh {
  Rows rows;
  Masking masking;
  const void* x = nullptr;
  void* y = nullptr;
};

// A block of `Attend` has a thread for each key of a part, and takes a tile of rows of queries.
inline constexpr int kKeysPerPart = 128;
inline constexpr int kRowsPerTile = 16;
inline constexpr int kMaxHeadDepth = 256;

// Attention for a few queries. A group is one matrix of keys, with all the `rows` that share it.
// Its keys are cut into parts. For each row and part, `Attend` leaves the greatest score, the sum
// of the weights relative to that, and the values mixed by those weights.
struct Attend {
  int64_t groups, rows, queries, keys, depth, width;
  int64_t tiles;
  // How many parts a row has room for, and how many blocks share them out.
  int64_t parts, blocks_per_tile;
  bool keys_are_rows;
  float query_scale, score_scale;
  Masking masking;
  // These three are for a cache, which has `spans`. The last two are as in the core's `Causality`.
  int64_t groups_per_sequence = 1, window = 0;
  float cap = 0;
  const void *q = nullptr, *k = nullptr, *v = nullptr, *spans = nullptr;
  float *peaks = nullptr, *totals = nullptr, *mixed = nullptr;
  void* y = nullptr;
};

// Makes the output from the parts.
struct JoinParts : Attend {};

inline constexpr int kQueriesPerTile = 32;
inline constexpr int kMaxTiledDepth = 128;

// Where the matrices of a batch lie. The one for head `h` of sequence `s` begins at
// `start + s * sequence + h * head`.
struct HeadSteps {
  int64_t start, sequence, head, row, column;
};

// Attention for many queries. A block takes a tile of one head's queries through all their keys,
// and keeps only the scores of the keys that it is at. Each head has `tiles`. It has no parts.
struct AttendTiles : Attend {
  Divisor heads_per_sequence;
  HeadSteps q_steps, k_steps, v_steps, y_steps;
};

// The caches are [batch, groups, capacity, width], and `x` has `added` rows for each group. Threads
// visit `rows` of each group: the new ones if `y` is `past`, and else all of the output's.
struct Append {
  int64_t count;
  Divisor width, rows, groups;
  int64_t added, past_capacity, capacity;
  const void *past = nullptr, *x = nullptr, *spans = nullptr;
  void* y = nullptr;
};

// Turns the first `turned` elements of each row, and copies the rest.
struct Rotate {
  // Where each row begins in `x` and in the tables.
  Walk<2> starts;
  Divisor width;
  int64_t turned;
  bool interleaved;
  const void *x = nullptr, *cosines = nullptr, *sines = nullptr;
  void* y = nullptr;
};

// A thread reads quantised weights in units of so many. No block is smaller.
inline constexpr int kWeightsPerUnit = 16;

// Weights that are quantised in blocks, with a row for each of the product's columns. The scales
// and the zero points have the product's type. Without zero points, the middle level is zero.
struct BlockWeights {
  int bits;
  // A block has 2 to the power of this many units.
  int unit_shift;
  int64_t blocks_per_row;
  const void *levels = nullptr, *scales = nullptr, *zero_points = nullptr;
};

inline constexpr int kRowsPerPass = 8;

// Each block takes `kRowsPerPass` rows of `x`, and some columns. A column has `lanes` threads,
// which is a power of two up to a warp.
struct MultiplyBlocks {
  int64_t rows, depth, columns;
  uint32_t lanes;
  Divisor blocks_per_pass;
  BlockWeights weights;
  const void* x = nullptr;
  void* y = nullptr;
};

// Writes `count` units as numbers, from the weights' row `first` on. A row has `units`.
struct DequantizeBlocks {
  int64_t count, first;
  Divisor units;
  BlockWeights weights;
  void* y = nullptr;
};

struct Addend {
  const void* data = nullptr;
  // Whether all rows share one.
  bool is_row = false;
};

// The rows are contiguous. It normalises the sum of `x` and any addends. Only `x` and `y` are never
// null.
struct LayerNorm {
  Rows rows;
  float epsilon;
  Addend addends[2] = {};
  const void *x = nullptr, *scale = nullptr, *bias = nullptr;
  void *y = nullptr, *sum = nullptr;
};

// The rows are contiguous. Unless `addend` is null, it normalises `x + addend`, and writes that to
// `sum`.
struct RmsNorm {
  Rows rows;
  float epsilon;
  const void *x = nullptr, *scale = nullptr, *addend = nullptr;
  void *y = nullptr, *sum = nullptr;
};

struct BatchNorm {
  int64_t count;
  Divisor channels, inner;
  float epsilon;
  const void *x = nullptr, *scale = nullptr, *bias = nullptr, *mean = nullptr, *variance = nullptr;
  void* y = nullptr;
};

// Makes a channels-last result `clamp(activation(y + bias + residual))`. The two addends may be
// null. The counts are of elements.
struct Finish {
  int64_t count;
  Divisor channels;
  Function activation;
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
  // The result is then float32, and is not finished.
  bool is_in_float;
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

// A convolution as a product of its windows and its filters. A block computes `side` pixels by
// `side` outputs of one group. With a side of 32 or 16, its threads also share out the sums' terms.
struct ConvolveTiles : Convolve {
  int side;
  int64_t pixels, depth;
  Divisor tiles_per_group, groups;
  // They take a term's number apart.
  Divisor inputs, taps_across, taps_down;
};

// Ends a transposed convolution. `x` has each input pixel's share in each tap, as floats:
// [groups, input pixels, taps, outputs of a group].
struct SumTaps : Convolve {
  int64_t input_pixels;
};

// `count` and `channels` are of packs.
struct Pooling {
  SlidingAxis axes[kSpatialAxes];
  Function function;
  bool count_pads;
  int64_t count;
  Divisor channels;
  const void* x = nullptr;
  void* y = nullptr;
};

// Fills `y` with numbers between `-amplitude` and `amplitude`. Bytes become 0 or 1.
struct Randomize {
  int64_t count;
  uint32_t seed;
  float amplitude;
  void* y = nullptr;
};

// Sets the byte `y` if an element differs by more than `tolerance * (1 + |expected|)`, or if only
// one of the two is NaN.
struct Compare {
  int64_t count;
  float tolerance;
  const void *x = nullptr, *expected = nullptr;
  void* y = nullptr;
};

// The largest block of each kernel. With `kMaxBlock`, a thread has only 64 registers.
template <class Arguments>
inline constexpr uint32_t kMostThreads = kMaxBlock;
template <>
inline constexpr uint32_t kMostThreads<Attend> = kKeysPerPart;
template <>
inline constexpr uint32_t kMostThreads<MultiplyBlocks> = kBlockSize;
template <>
inline constexpr uint32_t kMostThreads<AttendTiles> = 4 * kQueriesPerTile;
template <>
inline constexpr uint32_t kMostThreads<Chain> = kBlockSize;
template <>
inline constexpr uint32_t kMostThreads<BatchNorm> = kBlockSize;
template <>
inline constexpr uint32_t kMostThreads<Convolve> = kBlockSize;
template <>
inline constexpr uint32_t kMostThreads<ConvolveTiles> = kBlockSize;
template <>
inline constexpr uint32_t kMostThreads<Pooling> = kBlockSize;

}  // namespace epforge::cuda
