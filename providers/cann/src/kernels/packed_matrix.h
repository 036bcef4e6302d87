// A constant right operand, prepared at load for a matrix unit that takes only float16.
#pragma once

#include "kernels/packing.h"

namespace epforge::cann {

// An operation's second input as a matrix of [depth, columns].
struct ConstantMatrix {
  const void* content;
  DataType type;
  int64_t depth;
  int64_t columns;
  // Whether it is stored as [columns, depth].
  bool is_turned;
};

struct PackedMatrix {
  // [depth, bands * columns] in float16. A float16 model's is in the matrix unit's blocks. A
  // float32 element stands for `(high + low * kLowHalfScale) * root * root`, and all bands but one
  // have 0.
  Tensor high;
  // Only for `Feeding::kSplit`.
  std::optional<Tensor> low = {};
  // [bands, columns], unless the operands are fed as they are.
  std::optional<Tensor> roots = {};
  // [depth, columns]. It has the matrix's signs and zeros.
  std::optional<Tensor> signs = {};
  // How many bands, each right below the last, hold all of a left row that can show in a result.
  int64_t row_bands = 1;
};

// Nothing if the matrix is better left as it is.
std::optional<Packing> PackingOfMatrix(const ConstantMatrix& matrix, const Chip& chip);
int64_t PackMatrix(const ConstantMatrix& matrix, Chip& chip, const Kernels::Keep& keep);

// A float16 matrix as a product's operand: in its blocks, or if CANN refuses those as a plain copy.
Tensor BlockedOperand(Launcher& l, const PackedMatrix& matrix);

}  // namespace epforge::cann
