// Reductions, ArgMax and ArgMin.

#include <algorithm>

#include "kernels/registry.h"

namespace epforge::cann {
namespace {

// The input as a matrix, with a row for each element of the output.
Tensor AsRows(Launcher& l, const Shape& axes) {
  const Tensor input = l.In(0);
  const Shape strides = ContiguousStrides(input.shape);
  View view;
  for (const bool reduced : {false, true}) {
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      if (std::binary_search(axes.begin(), axes.end(), int64_t(axis)) != reduced) continue;
      view.shape.push_back(input.shape[axis]);
      view.strides.push_back(strides[axis]);
    }
  }
  const int64_t rows = ElementCount(l.Out().shape);
  return Packed(l, input.Through(view), input.type).As({rows, ElementCount(input.shape) / rows});
}

// `type` is the result's, for the operators that ask.
template <class Prepare, class... Type>
void Reduce(Launcher& l, const TypedOperator<Prepare>& function, const Tensor& out, Type... type) {
  Shape axes = l.op.As<Axes>().axes;
  Tensor input = l.In(0);
  if (input.shape.size() > kMaxRank) {
    input = AsRows(l, axes);
    axes = {1};
  }
  Shape kept = input.shape;
  for (int64_t axis : axes) kept[axis] = 1;
  l.Call(function, input, axes, /*keepDim=*/true, type..., out.As(kept));
}

void LaunchMean(Launcher& l) { Reduce(l, ACLNN(Mean), l.Out(), AclType(l.Out().type)); }

void LaunchSum(Launcher& l) {
  const Tensor out = l.Out();
  const bool widens = out.type == DataType::kInt32 && !l.chip.limits().has_int32_sum;
  const Tensor sums = widens ? l.Temporary(DataType::kInt64, out.shape) : out;
  Reduce(l, ACLNN(ReduceSum), sums, AclType(sums.type));
  if (widens) Copy(l, sums, out);
}

void LaunchMax(Launcher& l) { Reduce(l, ACLNN(Amax), l.Out()); }

void LaunchMin(Launcher& l) { Reduce(l, ACLNN(Amin), l.Out()); }

template <class Prepare>
void Locate(Launcher& l, const TypedOperator<Prepare>& function) {
  const Shape shape = AroundAxis(l.In(0).shape, l.op.As<Axis>().axis);
  const Tensor out = l.Out().As({shape[0], 1, shape[2]});
  const bool is_narrow = !l.chip.limits().has_int64_kernels && shape[1] <= INT32_MAX;
  const Tensor places = is_narrow ? l.Temporary(DataType::kInt32, out.shape) : out;
  l.Call(function, l.In(0).As(shape), int64_t{1}, /*keepdim=*/true, places);
  if (is_narrow) Copy(l, places, out);
}

void LaunchArgMax(Launcher& l) { Locate(l, ACLNN(ArgMax)); }

void LaunchArgMin(Launcher& l) { Locate(l, ACLNN(ArgMin)); }

void CheckArgMin(const Graph& graph, const Op& op, const Chip& chip) {
  if (kIntegers.Has(graph.TypeOf(op.inputs[0])) && !chip.limits().has_integer_arg_min) {
    Refuse(Cause::kChip, chip.name(), " has it only for floats");
  }
}

const KernelRegistration kRegistration{
    {OpKind::kArgMax, kFloats, {"ArgMax"}, LaunchArgMax},
    {OpKind::kArgMin, kNumbers, {"ArgMin"}, LaunchArgMin, CheckArgMin},
    {OpKind::kReduceMax, kAllTypes, {"Amax"}, LaunchMax},
    {OpKind::kReduceMean, kReals, {"Mean"}, LaunchMean},
    {OpKind::kReduceMin, kAllTypes, {"Amin"}, LaunchMin},
    {OpKind::kReduceSum, {kReals, kIndices}, {"ReduceSum"}, LaunchSum},
};

}  // namespace
}  // namespace epforge::cann
