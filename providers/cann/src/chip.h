// What differs between chips, and the precision that a session asks of one.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "graph/tensor.h"
#include "options.h"

namespace epforge::cann {

// aclnn's `cubeMathType`: how matrix products and convolutions treat float32.
enum CubeMath : int8_t { kKeepType = 0, kAllowLower = 1, kUseFloat16 = 2 };

// How a product's float32 operands reach the matrix unit.
enum class Feeding {
  kAsTheyAre,
  // Scaled into float16's range, which keeps about three digits.
  kScaled,
  // Scaled and cut into several float16 numbers, which keeps float32's digits.
  kSplit,
};

// What a family of chips has in CANN.
struct ChipLimits {
  // The matrix unit takes float32 in matrix products. Otherwise it takes only float16.
  bool has_float32_product = true;
  bool has_float32_convolution = true;
  // Convolutions over one axis and over three, beside those over two.
  bool has_line_convolution = true;
  bool has_volume_convolution = true;
  bool has_transposed_convolution = true;
  bool has_transposed_volume_convolution = true;
  // Of a convolution's input, along each spatial axis.
  int64_t max_image_extent = 1'000'000;
  // Of a forward convolution's kernel and dilation over one or two axes.
  int64_t max_window_extent = 1'000'000;
  // A kernel for 1x1x1 convolutions that takes plain layouts.
  bool has_pointwise_convolution = true;
  // aclnnTransConvolutionWeight, whose result a convolution does not convert again.
  bool has_convolution_weight_format = false;
  // A product of int8 matrices that gives its int32 sums.
  bool has_integer_product = true;
  bool has_bfloat16 = true;
  // The operators for transformers, with limits that Huawei documents.
  bool has_fused_kernels = true;
  bool can_capture = true;

  bool has_batch_norm = true;
  bool has_float32_max_pool = true;
  // The AI Core has int64 in Abs, Neg, Amax, Amin and ArgMin, and in casts from and to floats.
  // Otherwise those run on the device's slow CPU cores, if at all.
  bool has_int64_kernels = true;
  bool has_int64_range = true;
  bool has_int32_sum = true;
  bool has_integer_arg_min = true;
  // Otherwise int32 is chosen as a float, and compared by a difference that can overflow.
  bool has_exact_int32_choices = true;
  // Otherwise Floor, Ceil and Round go through int32.
  bool rounds_large_floats = true;
  // Otherwise Sort compares float32 as float16.
  bool sorts_float32 = true;
};

// A chip that is not known is taken for a newer one, and gets an A2's limits without its fused
// kernels. One named Ascend310 gets only what all the older chips have.
ChipLimits LimitsOf(const std::string& soc);

// Whether it multiplies matrices only in float16.
inline bool IsFloat16Chip(const std::string& soc) { return !LimitsOf(soc).has_float32_product; }

class Chip {
 public:
  Chip(std::string soc, Options& options);

  const std::string& name() const { return name_; }
  const ChipLimits& limits() const { return limits_; }
  bool is_float16_chip() const { return !limits_.has_float32_product; }
  bool has_fused_kernels() const { return limits_.has_fused_kernels; }

  // For matrix products.
  Feeding FeedingFor(DataType type) const { return For(type, products_).feeding; }
  CubeMath MathFor(DataType type) const { return For(type, products_).math; }
  // For CANN's convolution, which on a 310B has float32 although the products do not.
  Feeding ConvolutionFeedingFor(DataType type) const { return For(type, convolutions_).feeding; }
  CubeMath ConvolutionMathFor(DataType type) const { return For(type, convolutions_).math; }

  // Some versions of CANN have no exact float32 convolution, which shows only when one is tried.
  std::atomic<bool> lacks_exact_convolution{false};
  // The address of the mask of causal attention, once a loaded partition has needed it.
  int64_t causal_mask = 0;
  // The same for the constants of kernels/scaling.h.
  int64_t scaling_constants = 0;
  // A bit for each form of kernels/shortcuts.h that CANN has refused.
  std::atomic<uint32_t> refused_shortcuts{0};
  // See kernels/packing.h.
  std::vector<std::shared_ptr<const void>> packed_forms;

 private:
  struct Precision {
    Feeding feeding = Feeding::kAsTheyAre;
    CubeMath math = kKeepType;
  };

  static Precision For(DataType type, Precision of_float32) {
    return type == DataType::kFloat ? of_float32 : Precision{};
  }

  const std::string name_;
  const ChipLimits limits_;
  Precision products_;
  Precision convolutions_;
};

}  // namespace epforge::cann
