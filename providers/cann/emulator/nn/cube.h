// The matrix unit: its precision, and the product that convolutions also come down to.
#pragma once

#include "core/plan.h"

namespace cann_emulator {

// The values of cubeMathType.
enum CubeMath { kKeepType = 0, kAllowLowerPrecision = 1, kUseFp16 = 2, kUseHf32 = 3 };

// What the operands are rounded to. Sums are kept in fp32 in every case.
enum class Precision { kAsStored, kHf32, kFp16 };

// `has_float` is the chip's `multiplies_float` or `convolves_float`.
Precision CubePrecision(bool has_float, aclDataType type, int8_t cube_math_type);

void RoundOperand(Precision precision, std::vector<float>& values);
// For convolutions and pools: in fp16 the result is fp16 too, even if it is then widened.
void WriteResult(Precision precision, std::vector<float>& values, const Tensor& out);

// A tensor's memory as rounded floats, to be indexed by its strides. Weights are large, so it is
// copied only if it has to change.
class CubeOperand {
 public:
  CubeOperand(const Tensor& tensor, Precision precision);
  const float* data() const { return converted_.empty() ? stored_ : converted_.data(); }

 private:
  const float* stored_;
  std::vector<float> converted_;
};

struct Matrix {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
};

// Adds the product of a [m, k] and b [k, n] to c, whose rows are `c_stride` apart.
void AddProduct(int64_t m, int64_t n, int64_t k, Matrix a, Matrix b, float* c, int64_t c_stride);

}  // namespace cann_emulator
