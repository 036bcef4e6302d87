// Products with weights that stay quantised on the device.

#include "ops/blocks.h"

#include <cfloat>

#include "kernels/block_weights.h"
#include "kernels/registry.h"

namespace epforge::cann {
namespace {

constexpr int64_t kGroupMultiple = 32;
// From this `accuracy_level` on, a float32 model lets a product be computed in float16.
constexpr int64_t kFloat16Level = 2;

// Writes each float32 row to `narrow`, divided so that it is at most 1. Returns the divisors.
Tensor Narrow(Launcher& l, const Tensor& rows, const Tensor& narrow) {
  const Tensor divisors = l.Floats({rows.shape[0], 1});
  const Launcher::Scope scope(l);
  const Tensor work = l.Floats(rows.shape);
  l.Call(ACLNN(Abs), rows, work);
  l.Call(ACLNN(Amax), work, Shape{1}, /*keepDim=*/true, divisors);
  // Zeros and infinities stay what they are.
  l.Call(ACLNN(Clamp), divisors, Real(FLT_MIN), Real(FLT_MAX), divisors);
  l.Call(ACLNN(Div), rows, divisors, work);
  l.Call(ACLNN(Cast), work, ACL_FLOAT16, narrow);
  return divisors;
}

void LaunchBlockMatMul(Launcher& l) {
  const Blocks& form = l.op.As<Blocks>();
  const int64_t rows = ElementCount(l.In(0).shape) / form.depth;
  const Tensor out = l.Out().As({rows, l.Out().shape.back()});
  Tensor x = l.In(0).As({rows, form.depth});
  std::optional<Tensor> divisors;
  if (x.type == DataType::kFloat) {
    const Tensor narrow = l.Temporary(DataType::kFloat16, x.shape);
    divisors = Narrow(l, x, narrow);
    x = narrow;
  }
  // For CANN, a single block is no group.
  const int group = form.size < form.depth ? form.size : 0;
  for (const Panel& panel : PanelsOf(l.graph, l.op, l.op.packed.handle)) {
    const Launcher::Scope scope(l);
    const Shape shape{rows, panel.levels.shape[1]};
    const bool is_whole = shape == out.shape && panel.count == shape[1];
    const Tensor result = is_whole ? out : l.Temporary(out.type, shape);
    const Tensor sums = divisors ? l.Temporary(x.type, shape) : result;
    l.Call(ACLNN(WeightQuantBatchMatmulV2), x, panel.levels, panel.scales, panel.offsets, nullptr,
           nullptr, nullptr, group, sums);
    if (divisors) {
      // The factors come first, as they cannot take a sum out of float32's range.
      l.Call(ACLNN(Cast), sums, ACL_FLOAT, result);
      l.Call(ACLNN(Mul), result, *panel.factors, result);
      l.Call(ACLNN(Mul), result, *divisors, result);
    }
    if (is_whole) continue;
    const Shape used{rows, panel.count};
    Copy(l, Crop(result, {0, 0}, used), Crop(out, {0, panel.first}, used));
  }
}

void CheckBlockMatMul(const Graph& graph, const Op& op, const Chip& chip) {
  RequireFusedKernels(chip);
  const Blocks& form = op.As<Blocks>();
  if (graph.TypeOf(op.output) == DataType::kFloat && form.accuracy_level < kFloat16Level) {
    Refuse(Cause::kAttribute, "its accuracy_level asks for float32");
  }
  if (form.depth > kMaxWeightSide || (form.size < form.depth && form.size % kGroupMultiple != 0)) {
    Refuse(Cause::kAttribute, "CANN does not take this K or block_size");
  }
}

std::optional<Packing> PackingOfBlocks(const Graph& graph, const Op& op, const Chip&) {
  return Packing{static_cast<int64_t>(op.inputs.size()) - 1, FormOfBlocks(graph, op)};
}

int64_t KeepBlocks(const Graph& graph, const Op& op, Chip&, const Kernels::Keep& keep) {
  const std::vector<uint8_t> bytes = PackBlocks(graph, op);
  return reinterpret_cast<int64_t>(keep(bytes.data(), bytes.size()));
}

constexpr Packer kPacker{PackingOfBlocks, KeepBlocks, CanPackBlocks};

const KernelRegistration kRegistration{
    {OpKind::kBlockMatMul,
     kDecoderTypes,
     {"WeightQuantBatchMatmulV2", "Abs", "Amax", "Cast", "Clamp", "Div", "Mul"},
     LaunchBlockMatMul,
     CheckBlockMatMul,
     &kPacker},
};

}  // namespace
}  // namespace epforge::cann
