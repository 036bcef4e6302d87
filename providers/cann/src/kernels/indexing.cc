// Scatter, ArgSort and CumSum.

#include "kernels/registry.h"

namespace epforge::cann {
namespace {

void LaunchScatter(Launcher& l) {
  // Both of CANN's kernels write into their first operand, so that must not be the input.
  Copy(l, l.In(0), l.Out());
  if (l.op.As<Merging>().merge == Merge::kAdd) {
    const Scalar one{l.Out().type, 1};
    return l.Call(ACLNN(IndexAdd), l.Out(), int64_t{0}, l.In(1), l.In(2), one, l.Out());
  }
  // CANN 8.1 has no kernel for bool.
  const auto bytes = [](Tensor tensor) {
    if (tensor.type == DataType::kBool) tensor.type = DataType::kInt8;
    return tensor;
  };
  l.Call(ACLNN(InplaceIndexCopy), bytes(l.Out()), int64_t{0}, l.In(1), bytes(l.In(2)));
}

void CheckScatter(const Graph&, const Op& op, const Chip&) {
  const Merge merge = op.As<Merging>().merge;
  if (merge != Merge::kReplace && merge != Merge::kAdd) {
    Refuse(Cause::kAttribute, "of the reductions, only add is implemented");
  }
}

// CANN's Topk does not say which of two equal elements comes first.
void LaunchArgSort(Launcher& l) {
  const Tensor input = l.In(0);
  const Tensor out = l.Out();
  const bool is_whole = out.shape == input.shape;
  const Tensor order = is_whole ? out : l.Temporary(out.type, input.shape);
  l.Call(ACLNN(Sort), input, /*stable=*/true, int64_t{1}, l.op.As<Ranking>().descending,
         l.Temporary(input.type, input.shape), order);
  if (!is_whole) Copy(l, Crop(order, {0, 0}, out.shape), out);
}

void CheckArgSort(const Graph& graph, const Op& op, const Chip& chip) {
  if (graph.TypeOf(op.inputs[0]) == DataType::kFloat && !chip.limits().sorts_float32) {
    Refuse(Cause::kChip, chip.name(), " sorts float32 only as float16");
  }
}

// The first version of the operator may send float32 through the matrix unit.
void LaunchCumSum(Launcher& l) {
  const Scanning& form = l.op.As<Scanning>();
  const Shape shape = AroundAxis(l.In(0).shape, form.axis);
  l.Call(ACLNN(CumsumV2), l.In(0).As(shape), int64_t{1}, form.exclusive, form.reverse,
         l.Out().As(shape));
}

const KernelRegistration kRegistration{
    {OpKind::kArgSort, {kFloats, kIntegers}, {"Sort"}, LaunchArgSort, CheckArgSort},
    {OpKind::kCumSum, {kReals, kIndices}, {"CumsumV2"}, LaunchCumSum},
    {OpKind::kScatter, kAllTypes, {"InplaceIndexCopy", "IndexAdd"}, LaunchScatter, CheckScatter},
};

}  // namespace
}  // namespace epforge::cann
