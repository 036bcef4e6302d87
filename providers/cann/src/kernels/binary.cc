// Elementwise operations that broadcast.

#include "kernels/registry.h"

namespace epforge::cann {
namespace {

constexpr int kFloorMode = 2;
// CANN computes these types on the device's CPU cores, which broadcast over fewer axes.
constexpr TypeSet kSlowTypes{DataType::kDouble, DataType::kInt16};
constexpr size_t kMaxSlowRank = 5;

DataType InputType(const Launcher& l) { return l.In(l.op.inputs.size() - 1).type; }

// The inputs and then the output, with as few axes as the broadcast allows. If those are still
// too many for CANN, which is to compute in `type`, the inputs are expanded.
std::vector<Tensor> Operands(Launcher& l, DataType type) {
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < l.op.inputs.size(); ++i) tensors.push_back(l.In(i));
  tensors.push_back(l.Out());
  std::vector<View> views;
  for (const Tensor& tensor : tensors) {
    views.push_back(View::Broadcasting(tensor.shape, tensors.back().shape));
  }
  Coalesce(views);
  const bool fits = views[0].shape.size() <= (kSlowTypes.Has(type) ? kMaxSlowRank : kMaxRank);
  for (size_t i = 0; i < tensors.size(); ++i) {
    tensors[i] = fits ? tensors[i].As(views[i].SourceShape())
                      : Packed(l, tensors[i].Through(views[i]), tensors[i].type).Flat();
  }
  return tensors;
}

// Gives `compute` the operands with the inputs' type replaced by `type`, which holds all of it.
template <class Compute>
void ComputeIn(Launcher& l, DataType type, const Compute& compute) {
  const DataType own = InputType(l);
  std::vector<Tensor> operands = Operands(l, type);
  if (type == own) return compute(operands);
  const Tensor out = operands.back();
  for (Tensor& operand : operands) {
    if (operand.type != own) continue;
    const bool is_output = &operand == &operands.back();
    operand = is_output ? l.Temporary(type, out.shape) : Packed(l, operand, type);
  }
  compute(operands);
  if (out.type == own) Copy(l, operands.back(), out);
}

// `between` are the operands between the inputs and the output.
template <class Prepare, class... Between>
void ZipIn(Launcher& l, DataType type, const TypedOperator<Prepare>& function,
           const Between&... between) {
  ComputeIn(l, type, [&](const std::vector<Tensor>& operands) {
    l.Call(function, operands[0], operands[1], between..., operands[2]);
  });
}

template <class Prepare, class... Between>
void Zip(Launcher& l, const TypedOperator<Prepare>& function, const Between&... between) {
  ZipIn(l, InputType(l), function, between...);
}

// The type in which the chip compares the inputs, or chooses among them, exactly.
DataType ChoiceType(const Launcher& l) {
  const bool is_inexact =
      InputType(l) == DataType::kInt32 && !l.chip.limits().has_exact_int32_choices;
  return is_inexact ? DataType::kInt64 : InputType(l);
}

void LaunchGreater(Launcher& l) { ZipIn(l, ChoiceType(l), ACLNN(GtTensor)); }

void LaunchGreaterOrEqual(Launcher& l) { ZipIn(l, ChoiceType(l), ACLNN(GeTensor)); }

// CANN 8.1 has neither Maximum nor Minimum for uint8 and int16.
DataType ExtremeType(const Launcher& l) {
  const bool is_lacking = TypeSet{DataType::kUint8, DataType::kInt16}.Has(InputType(l));
  return is_lacking ? DataType::kInt32 : InputType(l);
}

void LaunchMax(Launcher& l) { ZipIn(l, ExtremeType(l), ACLNN(Maximum)); }

void LaunchMin(Launcher& l) { ZipIn(l, ExtremeType(l), ACLNN(Minimum)); }

// CANN's kernel for floats rounds the quotient and its product with the divisor.
void LaunchFmod(Launcher& l) { ZipIn(l, DataType::kDouble, ACLNN(FmodTensor)); }

void LaunchAdd(Launcher& l) { Zip(l, ACLNN(Add), Scalar{l.Out().type, 1}); }

void LaunchSub(Launcher& l) { Zip(l, ACLNN(Sub), Scalar{l.Out().type, 1}); }

// CANN's truncating division goes through float. So this rounds down, which is exact, and then
// moves a negative quotient with a remainder towards zero.
void DivideIntegers(Launcher& l, const std::vector<Tensor>& operands) {
  const Tensor& out = operands[2];
  const auto number = [&](Number value) { return Scalar{out.type, value}; };
  const Tensor floored = l.Temporary(out.type, out.shape);
  const Tensor work = l.Temporary(out.type, out.shape);
  const Tensor exact = l.Temporary(DataType::kBool, out.shape);
  const Tensor raised = l.Temporary(out.type, out.shape);
  l.Call(ACLNN(DivMod), operands[0], operands[1], kFloorMode, floored);
  l.Call(ACLNN(Mul), floored, operands[1], work);
  l.Call(ACLNN(EqTensor), work, operands[0], exact);
  l.Call(ACLNN(Clamp), floored, number(-1), number(0), work);
  l.Call(ACLNN(Sub), floored, work, number(1), raised);
  l.Call(ACLNN(SWhere), exact, floored, raised, out);
}

void LaunchDiv(Launcher& l) {
  const DataType type = l.Out().type;
  if (type == DataType::kUint8) return Zip(l, ACLNN(DivMod), kFloorMode);
  if (!kIntegers.Has(type)) return Zip(l, ACLNN(Div));
  // CANN divides int32 as float32, however it rounds.
  ComputeIn(l, type == DataType::kInt32 ? DataType::kInt64 : type,
            [&](const std::vector<Tensor>& operands) { DivideIntegers(l, operands); });
}

void LaunchPow(Launcher& l) {
  // CANN has quicker and more exact kernels for some constant exponents.
  if (const std::optional<Number> exponent = l.graph.ScalarOf(l.op.inputs[1])) {
    const Scalar scalar{l.Out().type, *exponent};
    return l.Call(ACLNN(PowTensorScalar), l.In(0).Flat(), scalar, l.Out().Flat());
  }
  Zip(l, ACLNN(PowTensorTensor));
}

void LaunchWhere(Launcher& l) {
  ComputeIn(l, ChoiceType(l), [&](const std::vector<Tensor>& operands) {
    l.Call(ACLNN(SWhere), operands[0], operands[1], operands[2], operands[3]);
  });
}

void CheckBroadcast(const Graph& graph, const Op& op, const Chip&) {
  if (kSlowTypes.Has(graph.TypeOf(op.inputs.back()))) CheckRank(graph, op, kMaxSlowRank, "CANN");
}

#define PLAIN(kind, name, ...)                                                         \
  Kernel {                                                                             \
    OpKind::k##kind, {__VA_ARGS__}, {#name}, [](Launcher& l) { Zip(l, ACLNN(name)); }, \
        CheckBroadcast                                                                 \
  }

const KernelRegistration kRegistration{
    PLAIN(And, LogicalAnd, DataType::kBool),
    PLAIN(Equal, EqTensor, kAllTypes),
    PLAIN(Mul, Mul, kNumbers),
    PLAIN(Or, LogicalOr, DataType::kBool),
    {OpKind::kAdd, kNumbers, {"Add"}, LaunchAdd, CheckBroadcast},
    {OpKind::kDiv,
     kNumbers,
     {"Div", "DivMod", "Mul", "EqTensor", "Clamp", "Sub", "SWhere"},
     LaunchDiv,
     CheckBroadcast},
    {OpKind::kFmod, kFloats, {"FmodTensor"}, LaunchFmod},
    {OpKind::kGreater, kNumbers, {"GtTensor"}, LaunchGreater, CheckBroadcast},
    {OpKind::kGreaterOrEqual,
     {kReals, kIndices, kBytes},
     {"GeTensor"},
     LaunchGreaterOrEqual,
     CheckBroadcast},
    {OpKind::kMax, kNumbers, {"Maximum"}, LaunchMax},
    {OpKind::kMin, kNumbers, {"Minimum"}, LaunchMin},
    {OpKind::kPow, kReals, {"PowTensorScalar", "PowTensorTensor"}, LaunchPow, CheckBroadcast},
    {OpKind::kSub, kNumbers, {"Sub"}, LaunchSub, CheckBroadcast},
    {OpKind::kWhere, kAllTypes, {"SWhere"}, LaunchWhere, CheckBroadcast},
};

}  // namespace
}  // namespace epforge::cann
