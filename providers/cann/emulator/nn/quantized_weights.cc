// The product of reals and weights that are stored as small integers.

#include <optional>

#include "aclnnop/aclnn_weight_quant_batch_matmul_v2.h"
#include "nn/cube.h"

namespace cann_emulator {
namespace {

constexpr int64_t kLongestWeightSide = 65535;

// Two's complement. Of two int4 in a byte, the first has the low half.
int LevelAt(const Tensor& weight, int64_t index) {
  if (weight.type == ACL_INT8) return static_cast<int8_t>(weight.data[index]);
  const int nibble = std::to_integer<int>(weight.data[index / 2]) >> (index % 2 * 4) & 15;
  return nibble < 8 ? nibble : nibble - 16;
}

// Both steps round to the scale's type.
std::vector<float> Restore(const Tensor& weight, int64_t group, const Tensor& scale,
                           const std::vector<float>& offsets) {
  const int64_t n = weight.shape[1];
  std::vector<float> reals(weight.size());
  const auto for_each = [&](const auto& step) {
    for (int64_t row = 0; row < weight.shape[0]; ++row) {
      for (int64_t i = 0, first = row / group * n; i < n; ++i) step(row * n + i, first + i);
    }
    RoundTo(scale.type, reals);
  };
  for_each([&](int64_t i, int64_t own) { reals[i] = LevelAt(weight, i) + offsets[own]; });
  const std::vector<float> scales = Read<float>(scale);
  for_each([&](int64_t i, int64_t own) { reals[i] *= scales[own]; });
  return reals;
}

void PlanWeightProduct(Plan& plan, const aclTensor* input, const aclTensor* weight,
                       const aclTensor* scale, const aclTensor* offset, int64_t group_size,
                       const aclTensor* out) {
  const Tensor x = plan.Input(input, "x", kHalves, {2, 2});
  const Tensor w = plan.Input(weight, "weight", Only(ACL_INT8) | Only(ACL_INT4), {2, 2});
  const int64_t m = x.shape[0];
  const int64_t k = x.shape[1];
  const int64_t n = w.shape[1];
  Require(w.shape[0] == k && k > 0, "x cannot be multiplied by weight");
  Require(k <= kLongestWeightSide && n <= kLongestWeightSide, "k or n is over 65535");
  Require(w.type == ACL_INT8 || n % 2 == 0, "the last axis of an int4 weight must be even");
  Require(group_size >= 0 && group_size < k && group_size % 32 == 0,
          "the group size must be 0, or a multiple of 32 below k");
  const int64_t group = group_size == 0 ? k : group_size;
  const Tensor s =
      plan.InputShaped(scale, "antiquantScale", Only(x.type), {(k + group - 1) / group, n});
  std::optional<Tensor> o;
  if (offset) o = plan.InputShaped(offset, "antiquantOffset", Only(x.type), s.shape);
  const Tensor y = plan.Output(out, "y", Only(x.type), {m, n});
  RequireA2AndNd(plan);
  for (const Plan::Operand& operand : plan.operands) {
    Require(operand.descriptor.tensor.IsDense(), "every tensor must be contiguous");
  }
  plan.kernel = [=](const Operands& at) {
    const std::vector<float> left = Read<float>(at(x));
    const std::vector<float> right =
        Restore(at(w), group, at(s), o ? Read<float>(at(*o)) : std::vector<float>(s.size()));
    std::vector<float> sums(m * n);
    AddProduct(m, n, k, {left.data(), k, 1}, {right.data(), n, 1}, sums.data(), n);
    Write(sums, at(y));
  };
}

}  // namespace

extern "C" aclnnStatus aclnnWeightQuantBatchMatmulV2GetWorkspaceSize(
    const aclTensor* x, const aclTensor* weight, const aclTensor* scale, const aclTensor* offset,
    const aclTensor* output_scale, const aclTensor* output_offset, const aclTensor* bias,
    int group_size, const aclTensor* y, uint64_t* size, aclOpExecutor** executor) {
  const Arguments arguments{x,    weight,     scale, offset, output_scale, output_offset,
                            bias, group_size, y};
  return Prepare(__func__, arguments, size, executor, [&](Plan& plan) {
    Require(!output_scale && !output_offset && !bias,
            "the emulator has no bias and no quantised output");
    PlanWeightProduct(plan, x, weight, scale, offset, group_size, y);
  });
}
DEFINE_LAUNCH(WeightQuantBatchMatmulV2)

}  // namespace cann_emulator
