// Weights that are stored in the matrix unit's own formats.
#pragma once

#include "core/plan.h"

namespace cann_emulator {

// For a form of call that CANN 8.5 takes, and an older one may not.
void RequireShortcuts(const char* form);

// A weight in any format that the operator takes.
struct Weight {
  // Its type and shape. In a plain format, this is the planned operand.
  Tensor tensor;
  bool is_plain = true;
  // In any other, the planned storage, and where each element lies in that.
  Tensor storage = {};
  std::function<int64_t(int64_t index)> locate = {};

  // With its memory, which for a private format is a copy in `plain`.
  Tensor At(const Operands& at, std::vector<uint16_t>& plain) const;
};

// A product's right operand, which may be a matrix in the format FRACTAL_NZ.
Weight MatrixInput(Plan& plan, const aclTensor* handle, Types types, Ranks ranks);
// A convolution's weight, which may be the result of aclnnTransConvolutionWeight.
Weight FilterInput(Plan& plan, const aclTensor* handle, Types types, int64_t rank, int64_t groups,
                   bool is_transposed);

}  // namespace cann_emulator
