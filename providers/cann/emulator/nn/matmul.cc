#include <cfloat>
#include <cmath>

#include "aclnnop/aclnn_addmm.h"
#include "aclnnop/aclnn_matmul.h"
#include "nn/cube.h"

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
  return chip == Chip::kA2 && precision == Precision::kFp16 ? ACL_FLOAT16 : type;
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

}  // namespace

extern "C" aclnnStatus aclnnMatmulGetWorkspaceSize(const aclTensor* self, const aclTensor* mat2,
                                                   aclTensor* out, int8_t cube_math_type,
                                                   uint64_t* size, aclOpExecutor** executor) {
  return Prepare(__func__, size, executor, [&](Plan& plan) {
    Tensor a = plan.Input(self, "self", kFloats, {1, 6});
    Tensor b = plan.Input(mat2, "mat2", Only(a.type), {1, 6});
    const bool has_rows = a.rank() > 1;
    const bool has_columns = b.rank() > 1;
    if (!has_rows) a = a.BroadcastTo({1, a.shape[0]});
    if (!has_columns) b = b.BroadcastTo({1, b.shape[0]}).Permuted({1, 0});
    RequireSameDepth(a, b);

    Shape shape = BroadcastShapes(BatchOf(a), BatchOf(b));
    if (has_rows) shape.push_back(a.shape[a.rank() - 2]);
    if (has_columns) shape.push_back(b.shape.back());
    const Tensor y = plan.Output(out, "out", Only(a.type), shape);
    const Precision precision = CubePrecision(plan.chip, a.type, cube_math_type);
    const aclDataType sum_type = SumType(plan.chip, a.type, precision);
    plan.kernel = [=](const Operands& at) {
      std::vector<float> result = MultiplyBatches(at(a), at(b), precision);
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
  return Prepare(__func__, size, executor, [&](Plan& plan) {
    const Tensor a = plan.Input(mat1, "mat1", kFloats, {2, 2});
    const Tensor b = plan.Input(mat2, "mat2", Only(a.type), {2, 2});
    const Tensor c = plan.Input(self, "self", Only(a.type), {1, 2});
    RequireSameDepth(a, b);
    const Shape shape{a.shape[0], b.shape[1]};
    Require(BroadcastShapes(c.shape, shape) == shape, "self does not broadcast to the product");
    const Tensor y = plan.Output(out, "out", Only(a.type), shape);
    const float c_scale = Factor(plan, beta, "beta", a.type);
    const float product_scale = Factor(plan, alpha, "alpha", a.type);
    const Precision precision = CubePrecision(plan.chip, a.type, cube_math_type);
    const aclDataType sum_type = SumType(plan.chip, a.type, precision);
    // Only a plain bias is added inside the matrix unit, before the sums are rounded.
    const bool is_bias =
        c_scale == 1 && product_scale == 1 && c.size() == shape[1] && c.shape.back() == shape[1];
    plan.kernel = [=](const Operands& at) {
      std::vector<float> result = MultiplyBatches(at(a), at(b), precision);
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
