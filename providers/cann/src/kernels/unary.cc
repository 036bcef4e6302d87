// Elementwise operations of one operand. They see it flat, so no rank is too high or too low.

#include "kernels/registry.h"

namespace epforge::cann {
namespace {

constexpr int64_t kExactGelu = 0;
constexpr int64_t kTanhGelu = 1;
// From here on, softplus(x) is x to float32's precision.
constexpr Number kSoftplusThreshold = 20;

// `between` are the operands between the input and the output.
template <class Prepare, class... Between>
void Map(Launcher& l, const TypedOperator<Prepare>& function, const Between&... between) {
  l.Call(function, l.In(0).Flat(), between..., l.Out().Flat());
}

void LaunchGelu(Launcher& l) {
  Map(l, ACLNN(GeluV2), l.op.kind == OpKind::kGelu ? kExactGelu : kTanhGelu);
}

void LaunchLeakyRelu(Launcher& l) { Map(l, ACLNN(LeakyRelu), Real(l.op.As<Coefficients>().alpha)); }

void LaunchElu(Launcher& l) {
  const Coefficients& coefficients = l.op.As<Coefficients>();
  Map(l, ACLNN(Elu), Real(coefficients.alpha), Real(coefficients.scale), Real(1));
}

void LaunchSoftplus(Launcher& l) { Map(l, ACLNN(Softplus), Real(1), Real(kSoftplusThreshold)); }

void LaunchClip(Launcher& l) {
  const auto bound = [&](const std::optional<Number>& value) -> std::optional<Scalar> {
    if (!value) return std::nullopt;
    return Scalar{l.In(0).type, *value};
  };
  Map(l, ACLNN(Clamp), bound(l.op.As<Bounds>().low), bound(l.op.As<Bounds>().high));
}

// CANN's Sign gives 0 for NaN, which a Clamp keeps.
void LaunchSign(Launcher& l) {
  const Tensor x = l.In(0).Flat();
  const Tensor out = l.Out().Flat();
  const auto number = [&](Number value) { return Scalar{x.type, value}; };
  if (kIntegers.Has(x.type)) return Map(l, ACLNN(Clamp), number(-1), number(1));
  const Tensor zeros = l.Temporary(x.type, x.shape);
  l.Call(ACLNN(Clamp), x, number(0), number(0), zeros);
  Map(l, ACLNN(Sign));
  l.Call(ACLNN(Add), out, zeros, number(1), out);
}

template <class Prepare>
void RoundBy(Launcher& l, const TypedOperator<Prepare>& function) {
  const Tensor x = l.In(0).Flat();
  if (x.type != DataType::kFloat || l.chip.limits().rounds_large_floats) return Map(l, function);
  // A float that is too large for the kernel is whole, so it loses what its limit does: nothing.
  const Tensor fraction = l.Floats(x.shape);
  const Tensor out = l.Out().Flat();
  l.Call(ACLNN(Clamp), x, Real(-0x1p30), Real(0x1p30), fraction);
  l.Call(function, fraction, out);
  l.Call(ACLNN(Sub), fraction, out, Real(1), fraction);
  l.Call(ACLNN(Sub), x, fraction, Real(1), out);
}

bool IsSlowInt64(const Launcher& l) {
  return l.Out().type == DataType::kInt64 && !l.chip.limits().has_int64_kernels;
}

void NegateInt64(Launcher& l) { Map(l, ACLNN(Sub), l.In(0).Flat(), Scalar{DataType::kInt64, 2}); }

void LaunchNeg(Launcher& l) { IsSlowInt64(l) ? NegateInt64(l) : Map(l, ACLNN(Neg)); }

void LaunchAbs(Launcher& l) {
  if (!IsSlowInt64(l)) return Map(l, ACLNN(Abs));
  NegateInt64(l);
  Map(l, ACLNN(Maximum), l.Out().Flat());
}

#define ROUNDING(name)                                                                             \
  Kernel {                                                                                         \
    OpKind::k##name, kReals, {#name, "Clamp", "Sub"}, [](Launcher& l) { RoundBy(l, ACLNN(name)); } \
  }

#define PLAIN(kind, name, ...)                                                        \
  Kernel {                                                                            \
    OpKind::k##kind, {__VA_ARGS__}, {#name}, [](Launcher& l) { Map(l, ACLNN(name)); } \
  }

const KernelRegistration kRegistration{
    ROUNDING(Ceil),
    PLAIN(Cos, Cos, kReals),
    PLAIN(Erf, Erf, kReals),
    PLAIN(Exp, Exp, kReals),
    ROUNDING(Floor),
    PLAIN(HardSwish, Hardswish, kFloats),
    PLAIN(Log, Log, kReals),
    PLAIN(Mish, Mish, kFloats),
    PLAIN(Not, LogicalNot, DataType::kBool),
    PLAIN(Reciprocal, Reciprocal, kReals),
    PLAIN(Relu, Relu, kFloats, DataType::kInt8, DataType::kInt32),
    ROUNDING(Round),
    PLAIN(Sigmoid, Sigmoid, kFloats),
    PLAIN(Silu, Silu, kFloats),
    PLAIN(Sin, Sin, kReals),
    PLAIN(Sqrt, Sqrt, kReals),
    PLAIN(Tan, Tan, kFloats),
    PLAIN(Asin, Asin, kFloats),
    PLAIN(Acos, Acos, kFloats),
    PLAIN(Atan, Atan, kFloats),
    PLAIN(Sinh, Sinh, kFloats),
    PLAIN(Cosh, Cosh, kFloats),
    PLAIN(Asinh, Asinh, kFloats),
    PLAIN(Acosh, Acosh, kFloats),
    PLAIN(Atanh, Atanh, kFloats),
    PLAIN(Tanh, Tanh, kFloats),
    {OpKind::kAbs, kNumbers, {"Abs", "Maximum", "Sub"}, LaunchAbs},
    {OpKind::kClip, kNumbers, {"Clamp"}, LaunchClip},
    {OpKind::kElu, kFloats, {"Elu"}, LaunchElu},
    {OpKind::kGelu, kFloats, {"GeluV2"}, LaunchGelu},
    {OpKind::kGeluTanh, kFloats, {"GeluV2"}, LaunchGelu},
    {OpKind::kLeakyRelu, kFloats, {"LeakyRelu"}, LaunchLeakyRelu},
    {OpKind::kNeg,
     {kReals, DataType::kBfloat16, kIndices, DataType::kInt8},
     {"Neg", "Sub"},
     LaunchNeg},
    {OpKind::kSign, {kReals, kIndices}, {"Sign", "Add", "Clamp"}, LaunchSign},
    {OpKind::kSoftplus, kFloats, {"Softplus"}, LaunchSoftplus},
};

}  // namespace
}  // namespace epforge::cann
