// What an operation carries beside its values. Inferring its shapes completes the attributes: no
// axis or pad is negative then, and the forms at the end of this file are gone. A new field also
// needs its name in graph/fields.cc.
#pragma once

#include <limits>
#include <optional>
#include <string>
#include <variant>

#include "graph/tensor.h"

namespace epforge {

// `alpha` scales the negative side, and `scale` the whole result.
struct Coefficients {
  float alpha = 1;
  float scale = 1;
};

struct Bounds {
  std::optional<Number> low;
  std::optional<Number> high;
};

enum class AutoPad : uint8_t { kNone, kSameUpper, kSameLower };

// One entry for each spatial axis. In a pool the last window may reach past `pads_end`.
struct Window {
  Shape kernel;
  Shape strides;
  Shape dilations;
  Shape pads_begin;
  Shape pads_end;
  Shape output_padding;
  int64_t groups = 1;
  bool count_pads = false;
  // Of the input and the output. A weight always has ONNX's order.
  bool channels_last = false;

  // These three only decide the pads and the output's shape, so kernels need not read them.
  AutoPad auto_pad = AutoPad::kNone;
  bool ceil_mode = false;
  // Whether an average divides by the whole kernel, even if that is larger than the padded input.
  bool counts_overhang = false;

  int64_t Span(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
};

// Without a third operand, `alpha` and `beta` are 1.
struct GemmForm {
  bool transpose_a = false;
  bool transpose_b = false;
  float alpha = 1;
  float beta = 1;
};

// `axis` is BatchNorm's channel axis, or the first that LayerNorm normalises.
struct Normalization {
  int64_t axis = 1;
  float epsilon = 0;
};

// A LayerNorm of a sum. So many `addends` follow the first input, each with its shape or with that
// of one row. Any scale and bias come after those. The sum may be a second output.
struct Summing {
  int64_t axis = 1;
  float epsilon = 0;
  int64_t addends = 1;
};

// Elementwise operations in a row, which begin with the first input. ops/chain.h reads and writes
// these lists, which have one entry for each operation, and `numbers` two.
struct Chaining {
  std::string kinds = {};
  Shape left = {};
  Shape right = {};
  std::vector<float> numbers = {};
};

struct Axis {
  int64_t axis = 0;
};

struct Axes {
  Shape axes;
};

// One entry for each axis. Steps are positive, and the output's shape gives the counts.
struct SliceRange {
  Shape starts;
  Shape steps;
};

// One entry for each axis, none negative.
struct Padding {
  Shape begin;
  Shape end;
  Number value = 0;
};

enum class BorderMode : uint8_t { kConstant, kEdge, kReflect, kWrap };

// All of ONNX's Pad. Here an entry may be negative, and then crops.
struct Bordering {
  BorderMode mode = BorderMode::kConstant;
  Padding padding = {};
};

enum class Interpolation : uint8_t { kNearest, kLinear, kCubic };

// The two modes are in ONNX's words. There is a scale for each of `axes`.
struct Resampling {
  Interpolation interpolation = Interpolation::kNearest;
  std::string coordinates = {};
  std::string rounding = {};
  float cubic_coefficient = -0.75f;
  bool excludes_outside = false;
  Shape axes = {};
  std::vector<float> scales = {};
};

// Of GridSample. A constant border is 0.
struct Sampling {
  Interpolation interpolation = Interpolation::kLinear;
  BorderMode border = BorderMode::kConstant;
  bool aligns_corners = false;
};

// The first inputs are batches of matrices: the queries, the transposed keys and the values. The
// queries may have a multiple of the others' matrices, and then neighbours share keys and values.
// Between the two products: scale, add a bias, fill what a boolean mask hides, and take the
// softmax. The bias is the fourth input and the mask the last. Both broadcast to the scores.
struct Attending {
  float scale = 1;
  bool has_bias = false;
  bool has_mask = false;
  bool hides_where_true = false;
  float fill = 0;
  // Whether the bias is added after the filling, and not before it.
  bool adds_last = false;
  // Whether a row of weights that is NaN becomes zeros.
  bool zeroes_nan = false;
  // Whether the keys are not transposed, and so have a row each, as in a cache.
  bool keys_are_rows = false;
  // Set only where a backend asks for that. The first three inputs are then one stack of three
  // tensors, and these are the indices of the queries, the keys and the values in it.
  Shape layers = {};
  // The stack is then [batch, count, 3, heads, width], as one product leaves it, and the output is
  // [batch, count, heads, width]. The scores keep their order.
  bool interleaved = false;
};

// Attention to a cache. The inputs are the queries [batch, heads, count, width], the keys and the
// values [batch, groups, capacity, width], and the spans of ops/cache.h. Neighbouring heads share a
// group. A query sees the keys up to its own row that lie before the span's end, and gives zeros if
// there are none. The rows from the end on may hold anything, also NaN.
struct Causality {
  // 0 stands for one over the root of the width, until the shapes are inferred.
  float scale = 0;
  // How many rows a query sees, its own among them. 0 for all.
  int64_t window = 0;
  // Unless it is 0, a score becomes `cap * tanh(score / cap)`.
  float cap = 0;
};

// Rotary embedding. The inputs have four axes: rows, and the cosines and sines, which broadcast
// along the first three. The result is `x * cosines + turned(x) * sines`, where a pair (a, b)
// turns into (-b, a). Where a row is wider than the tables, the rest of it is copied.
struct Rotating {
  // Whether neighbours make a pair, and not the two halves.
  bool interleaved = false;
  bool may_be_partial = false;
  // It reads this part of the third axis, or all of it for no `heads`.
  int64_t first_head = 0;
  int64_t heads = 0;
};

// Rows of `depth` small integers, low bits first. Each block of `size` has a scale, and an integer
// q stands for `(q - zero point) * scale`. A row's bytes fill whole blocks.
struct Blocks {
  int64_t bits = 4;
  bool is_signed = false;
  int64_t size = 0;
  int64_t depth = 0;
  // How far the model lets a product round its other factor: from 2 to float16, with 4 to int8.
  int64_t accuracy_level = 0;

  int64_t PerRow() const { return (depth + size - 1) / size; }
};

// How an update joins the element that it lands on. Of several that replace one, any may stay.
enum class Merge : uint8_t { kReplace, kAdd, kMul, kMax, kMin };

struct Merging {
  Merge merge = Merge::kReplace;
  int64_t axis = 0;
};

// NaN is the greatest.
struct Ranking {
  bool descending = true;
  int64_t axis = -1;
  int64_t count = 0;
};

struct Scanning {
  bool exclusive = false;
  bool reverse = false;
  int64_t axis = 0;
};

// `kLinearGru` applies its reset gate after the product, as PyTorch does.
enum class Cell : uint8_t { kPlain, kGru, kLinearGru, kLstm };
enum class Gate : uint8_t { kSigmoid, kTanh, kRelu };

// One direction of a recurrent layer, with the gates in ONNX's order. The inputs are:
//   the input's share of the gates, with the biases  [steps, batch, gates * width]
//   the recurrent weights                            [width, gates * width]
//   the first state                                  [batch, width]
//   an LSTM's first cell state, or the recurrent bias of a GRU's last gate
//   any peepholes, and any lengths as int64
// The outputs are the state of each step, the last state, and an LSTM's last cell state.
struct Recurrent {
  Cell cell = Cell::kPlain;
  bool reverse = false;
  // ONNX's three activations.
  Gate f = Gate::kSigmoid;
  Gate g = Gate::kTanh;
  Gate h = Gate::kTanh;
  // 0 for none.
  float clip = 0;
  bool has_peepholes = false;
  bool has_lengths = false;

  int64_t GateCount() const { return cell == Cell::kPlain ? 1 : cell == Cell::kLstm ? 4 : 3; }
};

// Einsum's, without spaces.
struct Equation {
  std::string text;
};

// Of a reduction, whose parameter lists its axes. If that is empty, it takes all from `first_axis`,
// which may count from the end.
struct Reduction {
  bool drops_axes = false;
  int64_t first_axis = 0;
};

// A Slice that is one of a Split's `count` parts. Its parameter may list their sizes.
struct Part {
  int64_t axis = 0;
  int64_t index = 0;
  int64_t count = 1;
};

enum class ViewRule : uint8_t {
  // The parameter is the shape. A 0 in it copies the input's extent, or is meant as it stands.
  kTarget,
  kTargetWithZeros,
  // A matrix whose columns begin at `axis`. Only for the first may that be the input's rank.
  kFlatten,
  kRows,
  // The parameter lists the axes.
  kSqueeze,
  kUnsqueeze,
  // A vector, so that it broadcasts along the channels of the shape in the parameter.
  kPerChannel,
};

// How a Reshape finds its shape. Without this, it keeps the input's.
struct Reshaping {
  ViewRule rule = ViewRule::kTarget;
  int64_t axis = 0;
};

// The axes whose extents a Shape gives.
struct AxisRange {
  int64_t start = 0;
  int64_t end = std::numeric_limits<int64_t>::max();
};

using Attributes =
    std::variant<std::monostate, Coefficients, Bounds, Window, GemmForm, Normalization, Axis, Axes,
                 SliceRange, Padding, Bordering, Resampling, Reduction, Part, Reshaping, AxisRange,
                 Sampling, Attending, Merging, Ranking, Scanning, Recurrent, Equation, Causality,
                 Rotating, Blocks, Summing, Chaining>;

}  // namespace epforge
