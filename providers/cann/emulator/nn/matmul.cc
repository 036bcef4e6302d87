#include <algorithm>
#include <cfloat>
#include <cmath>

#include "aclnnop/aclnn_addmm.h"
#include "aclnnop/aclnn_matmul.h"
#include "aclnnop/aclnn_quant_matmul_v3.h"
#include "nn/cube.h"
#include "nn/weight_formats.h"

namespace cann_emulator {
namespace {

Shape BatchOf(const Tensor& matrices) { return {matrices.shape.begin(), matrices.shape.end() - 2}; }

// The matrix at `index` of a batch that `matrices` is broadcast to.
Matrix MatrixAt(const float* data, const Tensor& matrices, const Shape& batch, int64_t index) {
  const int64_t rank = matrices.rank();
  auto length = batch.rbegin();
  for (int64_t axis = rank - 3; axis >= 0; --axis, index /= *length++) {
    if (matrices.shape[axis] != 1) data += index % *length * matrices.strides[axis];
  }
  return {data, matrices.strides[rank - 2], matrices.strides[rank - 1]};
}

std::vector<float> MultiplyBatches(const Tensor& a, const Tensor& b, Precision precision) {
  const Shape batch = BroadcastShapes(BatchOf(a), BatchOf(b));
  const int64_t m = a.shape[a.rank() - 2];
  const int64_t k = a.shape.back();
  const int64_t n = b.shape.back();
  std::vector<float> result(Product(batch) * m * n);
  if (k == 0) return result;
  const CubeOperand left(a, precision);
  const CubeOperand right(b, precision);
  for (int64_t i = 0; i < Product(batch); ++i) {
    AddProduct(m, n, k, MatrixAt(left.data(), a, batch, i), MatrixAt(right.data(), b, batch, i),
               &result[i * m * n], n);
  }
  return result;
}

// The type in which the sums leave the matrix unit. A 310P keeps them whole for a float output.
aclDataType SumType(Chip chip, aclDataType type, Precision precision) {
  return chip.multiplies_float && precision == Precision::kFp16 ? ACL_FLOAT16 : type;
}

// The older chips also give the float sums of plain float16 operands.
Types ResultTypes(const Plan& plan, const Tensor& a, const Weight& b) {
  const bool may_widen = !plan.chip.multiplies_float && b.is_plain;
  return Only(a.type) | (may_widen ? Only(ACL_FLOAT) : 0);
}

// CANN takes a factor that is within float's epsilon of 0 for 0.
float Factor(Plan& plan, const aclScalar* handle, const char* name, aclDataType type) {
  const auto factor = static_cast<float>(plan.ScalarFor(handle, name, type).real);
  return std::fabs(factor) <= FLT_EPSILON ? 0 : factor;
}

void RequireSameDepth(const Tensor& a, const Tensor& b) {
  if (a.shape.back() == b.shape[b.rank() - 2]) return;
  Violate(kInvalidArgument, "%s cannot be multiplied by %s", Show(a.shape).c_str(),
          Show(b.shape).c_str());
}

// Only the form that gives the integer sums. CANN does not say whether the scale applies to those.
void PlanIntegerProduct(Plan& plan, const aclTensor* x1, const aclTensor* x2,
                        const aclTensor* scale, const aclTensor* out, bool transpose_x2) {
  Require(plan.chip.IsIn(kA2AndA3), "this chip gives no int32 result");
  const Tensor a = plan.Input(x1, "x1", Only(ACL_INT8), {2, 6});
  const Tensor b = plan.Input(x2, "x2", Only(ACL_INT8), {a.rank(), a.rank()});
  const Tensor factor = plan.InputShaped(scale, "scale", Only(ACL_FLOAT), {1});
  const int64_t m = a.shape[a.rank() - 2];
  const int64_t k = a.shape.back();
  const int64_t n = b.shape[b.rank() - 1 - transpose_x2];
  Require(b.shape[b.rank() - 2 + transpose_x2] == k && BatchOf(a) == BatchOf(b),
          "x1 cannot be multiplied by x2");
  Shape shape = a.shape;
  shape.back() = n;
  const Tensor y = plan.Output(out, "out", Only(ACL_INT32), shape);
  for (const Tensor& each : {a, b, y}) {
    Require(each.format == ACL_FORMAT_ND && each.size() > 0,
            "a tensor is empty, or its format is not ND");
  }
  Require(a.IsDense() && b.IsDense(), "x1 and x2 must be contiguous");
  Require(k <= 65535 && b.shape.back() <= 65535, "the last axis of x1 or x2 is over 65535");
  plan.kernel = [=](const Operands& at) {
    if (Read<float>(at(factor))[0] != 1)
      Violate(ACL_ERROR_RT_AICORE_EXCEPTION, "the scale was not 1");
    const int64_t step = transpose_x2 ? 1 : n;
    const auto* left = reinterpret_cast<const int8_t*>(at(a).data);
    const auto* right = reinterpret_cast<const int8_t*>(at(b).data);
    std::vector<int64_t> sums(y.size());
    for (size_t i = 0; i < sums.size(); ++i) {
      const int8_t* row = left + i / n * k;
      const int8_t* column = right + i / n / m * k * n + i % n * (transpose_x2 ? k : 1);
      int32_t sum = 0;
      for (int64_t j = 0; j < k; ++j) sum += row[j] * column[j * step];
      sums[i] = sum;
    }
    Write(sums, at(y));
  };
}

}  // namespace

extern "C" aclnnStatus aclnnQuantMatmulV3GetWorkspaceSize(
    const aclTensor* x1, const aclTensor* x2, const aclTensor* scale, const aclTensor* offset,
    const aclTensor* bias, bool transpose_x1, bool transpose_x2, const aclTensor* out,
    uint64_t* size, aclOpExecutor** executor) {
  const Arguments arguments{x1, x2, scale, offset, bias, transpose_x1, transpose_x2, out};
  return Prepare(__func__, arguments, size, executor, [&](Plan& plan) {
    Require(!offset && !bias && !transpose_x1, "the emulator has no offset, bias or transposed x1");
    PlanIntegerProduct(plan, x1, x2, scale, out, transpose_x2);
  });
}
DEFINE_LAUNCH(QuantMatmulV3)

extern "C" aclnnStatus aclnnMatmulGetWorkspaceSize(const aclTensor* self, const aclTensor* mat2,
                                                   aclTensor* out, int8_t cube_math_type,
                                                   uint64_t* size, aclOpExecutor** executor) {
  return Prepare(__func__, {self, mat2, out, cube_math_type}, size, executor, [&](Plan& plan) {
    Tensor a = plan.Input(self, "self", plan.AndBfloat16(kFloats), {1, 6});
    Weight right = MatrixInput(plan, mat2, Only(a.type), {1, 6});
    Require(right.is_plain || a.rank() == 2, "FRACTAL_NZ needs a matrix on the left");
    Tensor& b = right.tensor;
    const bool has_rows = a.rank() > 1;
    const bool has_columns = b.rank() > 1;
    if (!has_rows) a = a.BroadcastTo({1, a.shape[0]});
    if (!has_columns) b = b.BroadcastTo({1, b.shape[0]}).Permuted({1, 0});
    RequireSameDepth(a, b);

    Shape shape = BroadcastShapes(BatchOf(a), BatchOf(b));
    if (has_rows) shape.push_back(a.shape[a.rank() - 2]);
    if (has_columns) shape.push_back(b.shape.back());
    const Tensor y = plan.Output(out, "out", ResultTypes(plan, a, right), shape);
    if (y.type != a.type) RequireShortcuts("a float result of float16 operands");
    const Precision precision = CubePrecision(plan.chip.multiplies_float, a.type, cube_math_type);
    const aclDataType sum_type = SumType(plan.chip, y.type, precision);
    plan.kernel = [=](const Operands& at) {
      std::vector<uint16_t> plain;
      std::vector<float> result = MultiplyBatches(at(a), right.At(at, plain), precision);
      if (sum_type != y.type) RoundTo(sum_type, result);
      Write(result, at(y));
    };
  });
}
DEFINE_LAUNCH(Matmul)

extern "C" aclnnStatus aclnnAddmmGetWorkspaceSize(const aclTensor* self, const aclTensor* mat1,
                                                  const aclTensor* mat2, const aclScalar* beta,
                                                  const aclScalar* alpha, aclTensor* out,
                                                  int8_t cube_math_type, uint64_t* size,
                                                  aclOpExecutor** executor) {
  const Arguments arguments{self, mat1, mat2, beta, alpha, out, cube_math_type};
  return Prepare(__func__, arguments, size, executor, [&](Plan& plan) {
    const Tensor a = plan.Input(mat1, "mat1", plan.AndBfloat16(kFloats), {2, 2});
    const Weight right = MatrixInput(plan, mat2, Only(a.type), {2, 2});
    const Tensor& b = right.tensor;
    const Tensor c = plan.Input(self, "self", ResultTypes(plan, a, right), {1, 2});
    RequireSameDepth(a, b);
    const Shape shape{a.shape[0], b.shape[1]};
    Require(BroadcastShapes(c.shape, shape) == shape, "self does not broadcast to the product");
    const Tensor y = plan.Output(out, "out", Only(c.type), shape);
    if (y.type != a.type) RequireShortcuts("a float result of float16 operands");
    const float c_scale = Factor(plan, beta, "beta", a.type);
    const float product_scale = Factor(plan, alpha, "alpha", a.type);
    const Precision precision = CubePrecision(plan.chip.multiplies_float, a.type, cube_math_type);
    const aclDataType sum_type = SumType(plan.chip, y.type, precision);
    // Only a plain bias is added inside the matrix unit, before the sums are rounded. The older
    // chips do not do that for a deep product, which they may cut along its depth.
    const bool is_cut =
        plan.chip.IsIn(kOlderChips) && a.shape[1] >= 8 * std::max(shape[0], shape[1]);
    const bool is_bias = !is_cut && c_scale == 1 && product_scale == 1 && c.size() == shape[1] &&
                         c.shape.back() == shape[1];
    plan.kernel = [=](const Operands& at) {
      std::vector<uint16_t> plain;
      std::vector<float> result = MultiplyBatches(at(a), right.At(at, plain), precision);
      if (!is_bias) RoundTo(sum_type, result);
      const std::vector<float> addend = Read<float>(at(c).BroadcastTo(shape));
      for (size_t i = 0; i < result.size(); ++i) {
        result[i] = product_scale * result[i] + (c_scale == 0 ? 0 : c_scale * addend[i]);
      }
      RoundTo(sum_type, result);
      Write(result, at(y));
    };
  });
}
DEFINE_LAUNCH(Addmm)

}  // namespace cann_emulator
