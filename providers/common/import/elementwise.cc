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
  if (type == DataType::kFloat16 && b.InputType(1) != type) {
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

constexpr Importer kImporters[] = {
    {"Abs", OpKind::kAbs, ImportDirectly},
    {"Add", OpKind::kAdd, ImportDirectly},
    {"And", OpKind::kAnd, ImportDirectly},
    {"Cast", OpKind::kCast, ImportCast},
    {"Ceil", OpKind::kCeil, ImportDirectly},
    {"Clip",
     OpKind::kClip,
     ImportClip,
     {OpKind::kMax, OpKind::kMin, OpKind::kEqual, OpKind::kWhere}},
    {"Cos", OpKind::kCos, ImportDirectly},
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
    {"Softplus", OpKind::kSoftplus, ImportDirectly},
    {"Sqrt", OpKind::kSqrt, ImportDirectly, OpKind::kLayerNorm},
    {"Sub", OpKind::kSub, ImportDirectly},
    {"Sum", OpKind::kAdd, ImportSum, OpKind::kCast},
    {"Tanh", OpKind::kTanh, ImportDirectly, OpKind::kGeluTanh},
    {"Where", OpKind::kWhere, ImportDirectly},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
