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

void LaunchCast(Launcher& l) { Map(l, ACLNN(Cast), AclType(l.Out().type)); }

void CheckCast(const Graph& graph, const Op& op, const Chip&) {
  const TypeSet both{graph.TypeOf(op.inputs[0]), graph.TypeOf(op.output)};
  if (both.Has(DataType::kBfloat16) && !both.Has(DataType::kFloat)) {
    Refuse(Cause::kType, "bfloat16 is converted only to float and from it");
  }
}

#define PLAIN(kind, name, ...)                                                        \
  Kernel {                                                                            \
    OpKind::k##kind, {__VA_ARGS__}, {#name}, [](Launcher& l) { Map(l, ACLNN(name)); } \
  }

const KernelRegistration kRegistration{
    PLAIN(Abs, Abs, kNumbers),
    PLAIN(Ceil, Ceil, kReals),
    PLAIN(Cos, Cos, kReals),
    PLAIN(Erf, Erf, kReals),
    PLAIN(Exp, Exp, kReals),
    PLAIN(Floor, Floor, kReals),
    PLAIN(HardSwish, Hardswish, kFloats),
    PLAIN(Log, Log, kReals),
    PLAIN(Mish, Mish, kFloats),
    PLAIN(Neg, Neg, kReals, DataType::kBfloat16, kIndices, DataType::kInt8),
    PLAIN(Not, LogicalNot, DataType::kBool),
    PLAIN(Reciprocal, Reciprocal, kReals),
    PLAIN(Relu, Relu, kFloats, DataType::kInt8, DataType::kInt32),
    PLAIN(Round, Round, kReals),
    PLAIN(Sigmoid, Sigmoid, kFloats),
    PLAIN(Sign, Sign, kReals, kIndices),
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
    {OpKind::kCast, kImportedTypes, {"Cast"}, LaunchCast, CheckCast},
    {OpKind::kClip, kNumbers, {"Clamp"}, LaunchClip},
    {OpKind::kElu, kFloats, {"Elu"}, LaunchElu},
    {OpKind::kGelu, kFloats, {"GeluV2"}, LaunchGelu},
    {OpKind::kGeluTanh, kFloats, {"GeluV2"}, LaunchGelu},
    {OpKind::kLeakyRelu, kFloats, {"LeakyRelu"}, LaunchLeakyRelu},
    {OpKind::kSoftplus, kFloats, {"Softplus"}, LaunchSoftplus},
};

}  // namespace
}  // namespace epforge::cann
