// Arithmetic, comparisons, activations and Cast.

#include <cfloat>
#include <cmath>

#include "import/registry.h"

namespace epforge {
namespace {

void ImportDirectly(Builder& b) { b.SetOutput(b.Emit(b.kind(), b.node().inputs)); }

void ImportSwapped(Builder& b) { b.SetOutput(b.Emit(b.kind(), {b.Input(1), b.Input(0)})); }

ValueId FoldInputs(Builder& b, bool widens) {
  const auto input = [&](size_t i) { return widens ? b.Widened(b.Input(i)) : b.Input(i); };
  ValueId result = input(0);
  for (size_t i = 1; i < b.node().inputs.size(); ++i) {
    result = b.Emit(b.kind(), {result, input(i)});
  }
  return result;
}

void ImportExtreme(Builder& b) { b.SetOutput(FoldInputs(b, /*widens=*/false)); }

void ImportSum(Builder& b) {
  const bool has_partial_sums = b.node().inputs.size() > 2;
  b.SetOutput(b.Cast(FoldInputs(b, has_partial_sums), b.InputType(0)));
}

void ImportMean(Builder& b) {
  const ValueId sum = FoldInputs(b, /*widens=*/true);
  b.SetOutput(b.Cast(b.WithScalar(OpKind::kDiv, sum, b.node().inputs.size()), b.InputType(0)));
}

void ImportPow(Builder& b) {
  const DataType type = b.InputType(0);
  if (kIntegers.Has(type)) Refuse(Cause::kType, "powers of integers are not supported");
  if (kNarrowFloats.Has(type) && b.InputType(1) != type) {
    // A wider exponent must not be rounded to float16.
    const ValueId base = b.Cast(b.Input(0), DataType::kFloat);
    const ValueId exponent = b.Cast(b.Input(1), DataType::kFloat);
    b.SetOutput(b.Cast(b.Emit(OpKind::kPow, {base, exponent}), type));
    return;
  }
  b.SetOutput(b.Emit(OpKind::kPow, {b.Input(0), b.Cast(b.Input(1), type)}));
}

void ImportCast(Builder& b) {
  b.SetOutput(b.Cast(b.Input(0), static_cast<DataType>(b.node().Int("to", 0))));
}

void ImportGelu(Builder& b) {
  const bool tanh = b.node().String("approximate", "none") == "tanh";
  b.SetOutput(b.Emit(tanh ? OpKind::kGeluTanh : OpKind::kGelu, {b.Input(0)}));
}

void ImportLeakyRelu(Builder& b) {
  b.SetOutput(b.Emit(b.kind(), {b.Input(0)}, Coefficients{b.node().Float("alpha", 0.01f)}));
}

void ImportElu(Builder& b) {
  b.SetOutput(b.Emit(b.kind(), {b.Input(0)}, Coefficients{b.node().Float("alpha", 1)}));
}

void ImportSelu(Builder& b) {
  const Coefficients coefficients{b.node().Float("alpha", 1.67326319f),
                                  b.node().Float("gamma", 1.05070102f)};
  b.SetOutput(b.Emit(b.kind(), {b.Input(0)}, coefficients));
}

void ImportHardSigmoid(Builder& b) {
  const ValueId x = b.Widened(b.Input(0));
  const ValueId scaled = b.WithScalar(OpKind::kMul, x, b.node().Float("alpha", 0.2f));
  const ValueId line = b.WithScalar(OpKind::kAdd, scaled, b.node().Float("beta", 0.5f));
  b.SetOutput(b.Cast(b.Emit(OpKind::kClip, {line}, Bounds{0, 1}), b.InputType(0)));
}

void ImportPRelu(Builder& b) {
  const ValueId x = b.Input(0);
  const ValueId negative = b.Emit(OpKind::kGreater, {b.Scalar(b.InputType(0), 0), x});
  const ValueId scaled = b.Emit(OpKind::kMul, {x, b.Input(1)});
  b.SetOutput(b.Emit(OpKind::kWhere, {negative, scaled, x}));
}

// Nothing for integers, which need no bound.
std::optional<Number> GreatestFinite(DataType type) {
  if (type == DataType::kFloat16) return 65504;
  if (type == DataType::kBfloat16) return 0x1.fep127;
  if (type == DataType::kFloat) return FLT_MAX;
  if (type == DataType::kDouble) return DBL_MAX;
  return std::nullopt;
}

// Clip's bound number `index`, where it is known before the run.
std::optional<Number> KnownBound(const Builder& b, size_t index) {
  const Node& node = b.node();
  const DataType type = b.InputType(0);
  const int sign = index == 1 ? -1 : 1;
  std::optional<Number> bound;
  if (node.version < 11) {
    // A bound that float16 cannot hold must not reach a kernel as if it could.
    const Number given = node.Float(index == 1 ? "min" : "max", sign * FLT_MAX);
    bound = HostTensor::Of(type, {}, {given}).Get(0);
  } else if (node.HasInput(index)) {
    bound = b.graph().ScalarOf(b.Input(index));
  } else if (const std::optional<Number> greatest = GreatestFinite(type)) {
    bound = sign * *greatest;
  }
  // ORT ignores a bound that is NaN.
  return bound && std::isnan(*bound) ? sign * INFINITY : bound;
}

// The same for one that only the run knows.
ValueId ComputedBound(Builder& b, size_t index) {
  const DataType type = b.InputType(0);
  const ValueId bound = b.Reshape(b.Input(index), b.Ints({}));
  if (kIntegers.Has(type)) return bound;
  const ValueId none = b.Scalar(type, index == 1 ? -INFINITY : INFINITY);
  const ValueId is_number = b.Emit(OpKind::kEqual, {bound, bound});
  return b.Emit(OpKind::kWhere, {is_number, bound, none});
}

void ImportClip(Builder& b) {
  const Bounds bounds{KnownBound(b, 1), KnownBound(b, 2)};
  ValueId result = b.Input(0);
  // The upper bound is applied last, and so wins where the two cross.
  if (b.node().HasInput(1) && !bounds.low) {
    result = b.Emit(OpKind::kMax, {result, ComputedBound(b, 1)});
  }
  if (bounds.low || bounds.high) result = b.Emit(OpKind::kClip, {result}, bounds);
  if (b.node().HasInput(2) && !bounds.high) {
    result = b.Emit(OpKind::kMin, {result, ComputedBound(b, 2)});
  }
  b.SetOutput(result);
}

void ImportIsNaN(Builder& b) {
  b.SetOutput(b.Emit(OpKind::kNot, {b.Emit(OpKind::kEqual, {b.Input(0), b.Input(0)})}));
}

// The least number that rounds to infinity in `type`.
double OverflowOf(DataType type) {
  return type == DataType::kFloat16    ? 0x1.ffep15
         : type == DataType::kBfloat16 ? 0x1.ffp127
                                       : INFINITY;
}

void ImportIsInf(Builder& b) {
  // A plan may keep a narrow value in float, where it has not overflowed yet.
  const ValueId x = b.Widened(b.Input(0));
  const double overflow = OverflowOf(b.InputType(0));
  // No comparison with NaN holds.
  const auto bound = [&](const char* attribute, double value) {
    return b.Like(x, b.node().Int(attribute, 1) ? value : NAN);
  };
  const ValueId low = b.Emit(OpKind::kGreaterOrEqual, {bound("detect_negative", -overflow), x});
  const ValueId high = b.Emit(OpKind::kGreaterOrEqual, {x, bound("detect_positive", overflow)});
  b.SetOutput(b.Emit(OpKind::kOr, {low, high}));
}

void ImportXor(Builder& b) {
  b.SetOutput(b.Emit(OpKind::kNot, {b.Emit(OpKind::kEqual, {b.Input(0), b.Input(1)})}));
}

void ImportMod(Builder& b) {
  const ValueId x = b.Input(0);
  const ValueId divisor = b.Input(1);
  // This has the sign of `x`.
  ValueId rest = kIntegers.Has(b.InputType(0))
                     ? b.Sub(x, b.Mul(b.Emit(OpKind::kDiv, {x, divisor}), divisor))
                     : b.Emit(OpKind::kFmod, {x, divisor});
  if (!b.node().Int("fmod", 0) && b.InputType(0) != DataType::kUint8) {
    const ValueId zero = b.Like(x, 0);
    const auto is_negative = [&](ValueId id) { return b.Emit(OpKind::kGreater, {zero, id}); };
    const ValueId agrees = b.Emit(OpKind::kEqual, {is_negative(rest), is_negative(divisor)});
    const ValueId stays = b.Emit(OpKind::kOr, {agrees, b.Emit(OpKind::kEqual, {rest, zero})});
    rest = b.Where(stays, rest, b.Add(rest, divisor));
  }
  b.SetOutput(rest);
}

// ORT's own forms of GELU, of which some add a bias first.
template <OpKind kKind>
void ImportBiasedGelu(Builder& b) {
  const ValueId x = b.Input(0);
  b.SetOutput(b.Emit(kKind, {b.node().HasInput(1) ? b.Add(x, b.Input(1)) : x}));
}

void ImportQuickGelu(Builder& b) {
  const ValueId x = b.Widened(b.Input(0));
  const float alpha = b.node().Float("alpha", 1.702f);
  const ValueId scaled = alpha == 1 ? x : b.WithScalar(OpKind::kMul, x, alpha);
  b.SetRounded(b.Mul(x, b.Emit(OpKind::kSigmoid, {scaled})));
}

constexpr Importer kImporters[] = {
    {"Abs", OpKind::kAbs, ImportDirectly},
    {"Acos", OpKind::kAcos, ImportDirectly},
    {"Acosh", OpKind::kAcosh, ImportDirectly},
    {"Add", OpKind::kAdd, ImportDirectly},
    {"And", OpKind::kAnd, ImportDirectly},
    {"Asin", OpKind::kAsin, ImportDirectly},
    {"Asinh", OpKind::kAsinh, ImportDirectly},
    {"Atan", OpKind::kAtan, ImportDirectly},
    {"Atanh", OpKind::kAtanh, ImportDirectly},
    {"Cast", OpKind::kCast, ImportCast},
    {"Ceil", OpKind::kCeil, ImportDirectly},
    {"Clip",
     OpKind::kClip,
     ImportClip,
     {OpKind::kMax, OpKind::kMin, OpKind::kEqual, OpKind::kWhere}},
    {"Cos", OpKind::kCos, ImportDirectly},
    {"Cosh", OpKind::kCosh, ImportDirectly},
    {"Div", OpKind::kDiv, ImportDirectly},
    {"Elu", OpKind::kElu, ImportElu},
    {"Equal", OpKind::kEqual, ImportDirectly},
    {"Erf", OpKind::kErf, ImportDirectly, OpKind::kGelu},
    {"Exp", OpKind::kExp, ImportDirectly},
    {"Floor", OpKind::kFloor, ImportDirectly},
    {"Gelu",
     OpKind::kGelu,
     ImportGelu,
     {OpKind::kGeluTanh, OpKind::kErf, OpKind::kTanh, OpKind::kMul, OpKind::kAdd, OpKind::kCast}},
    {"Greater", OpKind::kGreater, ImportDirectly},
    {"GreaterOrEqual", OpKind::kGreaterOrEqual, ImportDirectly},
    {"HardSigmoid",
     OpKind::kHardSwish,
     ImportHardSigmoid,
     {OpKind::kMul, OpKind::kAdd, OpKind::kClip, OpKind::kCast}},
    {"HardSwish",
     OpKind::kHardSwish,
     ImportDirectly,
     {OpKind::kMul, OpKind::kAdd, OpKind::kClip, OpKind::kCast}},
    Importer("IsInf", OpKind::kGreaterOrEqual, ImportIsInf, OpKind::kOr)
        .For({kAllFloats, DataType::kDouble}),
    Importer("IsNaN", OpKind::kEqual, ImportIsNaN, OpKind::kNot)
        .For({kAllFloats, DataType::kDouble}),
    {"LeakyRelu",
     OpKind::kLeakyRelu,
     ImportLeakyRelu,
     {OpKind::kGreater, OpKind::kMul, OpKind::kWhere, OpKind::kCast}},
    {"Less", OpKind::kGreater, ImportSwapped},
    {"LessOrEqual", OpKind::kGreaterOrEqual, ImportSwapped},
    {"Log", OpKind::kLog, ImportDirectly},
    {"Max", OpKind::kMax, ImportExtreme},
    {"Mean", OpKind::kAdd, ImportMean, {OpKind::kDiv, OpKind::kCast}},
    {"Min", OpKind::kMin, ImportExtreme},
    {"Mish",
     OpKind::kMish,
     ImportDirectly,
     {OpKind::kSoftplus, OpKind::kTanh, OpKind::kMul, OpKind::kCast}},
    {"Mod",
     OpKind::kDiv,
     ImportMod,
     {OpKind::kFmod, OpKind::kSub, OpKind::kMul, OpKind::kAdd, OpKind::kGreater, OpKind::kEqual,
      OpKind::kOr, OpKind::kWhere}},
    {"Mul", OpKind::kMul, ImportDirectly},
    {"Neg", OpKind::kNeg, ImportDirectly},
    {"Not", OpKind::kNot, ImportDirectly},
    {"Or", OpKind::kOr, ImportDirectly},
    {"PRelu", OpKind::kMul, ImportPRelu, {OpKind::kGreater, OpKind::kWhere}},
    {"Pow", OpKind::kPow, ImportPow, OpKind::kCast},
    {"Reciprocal", OpKind::kReciprocal, ImportDirectly},
    {"Relu", OpKind::kRelu, ImportDirectly},
    {"Round", OpKind::kRound, ImportDirectly},
    {"Selu", OpKind::kElu, ImportSelu},
    {"Sigmoid", OpKind::kSigmoid, ImportDirectly, OpKind::kSilu},
    {"Sign", OpKind::kSign, ImportDirectly},
    {"Sin", OpKind::kSin, ImportDirectly},
    {"Sinh", OpKind::kSinh, ImportDirectly},
    {"Softplus", OpKind::kSoftplus, ImportDirectly},
    {"Sqrt", OpKind::kSqrt, ImportDirectly, {OpKind::kLayerNorm, OpKind::kRmsNorm}},
    {"Sub", OpKind::kSub, ImportDirectly},
    {"Sum", OpKind::kAdd, ImportSum, OpKind::kCast},
    {"Tan", OpKind::kTan, ImportDirectly},
    {"Tanh", OpKind::kTanh, ImportDirectly, OpKind::kGeluTanh},
    {"Where", OpKind::kWhere, ImportDirectly},
    Importer("Xor", OpKind::kEqual, ImportXor, OpKind::kNot).For(DataType::kBool),
    {"com.microsoft:BiasGelu",
     OpKind::kGelu,
     ImportBiasedGelu<OpKind::kGelu>,
     {OpKind::kErf, OpKind::kMul, OpKind::kAdd}},
    {"com.microsoft:FastGelu",
     OpKind::kGeluTanh,
     ImportBiasedGelu<OpKind::kGeluTanh>,
     {OpKind::kTanh, OpKind::kMul, OpKind::kAdd}},
    {"com.microsoft:Gelu",
     OpKind::kGelu,
     ImportBiasedGelu<OpKind::kGelu>,
     {OpKind::kErf, OpKind::kMul, OpKind::kAdd}},
    {"com.microsoft:QuickGelu", OpKind::kSigmoid, ImportQuickGelu, {OpKind::kMul, OpKind::kSilu}},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
