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

// `alpha` scales the negative side, `scale` the whole result, or Attention's scores.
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

// The two modes are in ONNX's words. There is a scale for each of `axes`.
struct Resampling {
  bool linear = false;
  std::string coordinates = {};
  std::string rounding = {};
  Shape axes = {};
  std::vector<float> scales = {};
};

// Of a reduction, whose parameter lists its axes. If that is empty, it takes all from `first_axis`.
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
                 SliceRange, Padding, Bordering, Resampling, Reduction, Part, Reshaping, AxisRange>;

}  // namespace epforge
