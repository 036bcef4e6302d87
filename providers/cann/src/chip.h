// What differs between chips, and the precision that a session asks of one.
#pragma once

#include <atomic>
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

// 310, 310P and the first 910 multiply only in float16, and have fewer kernels.
bool IsFloat16Chip(const std::string& soc);

class Chip {
 public:
  Chip(std::string soc, Options& options);

  const std::string& name() const { return name_; }
  bool is_float16_chip() const { return is_float16_chip_; }
  // A2 and A3, for which Huawei documents the limits of its operators for transformers.
  bool has_fused_kernels() const { return has_fused_kernels_; }

  Feeding FeedingFor(DataType type) const {
    return type == DataType::kFloat ? feeding_ : Feeding::kAsTheyAre;
  }
  CubeMath MathFor(DataType type) const { return type == DataType::kFloat ? math_ : kKeepType; }

  // Some versions of CANN have no exact float32 convolution, which shows only when one is tried.
  std::atomic<bool> lacks_exact_convolution{false};
  // The address of the mask of causal attention, once a loaded partition has needed it.
  int64_t causal_mask = 0;

 private:
  const std::string name_;
  const bool is_float16_chip_;
  const bool has_fused_kernels_;
  Feeding feeding_ = Feeding::kAsTheyAre;
  CubeMath math_ = kKeepType;
};

}  // namespace epforge::cann
