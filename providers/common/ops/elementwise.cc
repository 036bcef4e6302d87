// Operations that work element by element.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/view.h"
#include "ops/registry.h"

namespace epforge {
namespace {

using Operands = const Number*;

Shape InferBroadcast(const Graph& graph, Op& op) {
  Shape shape;
  for (ValueId input : op.inputs) shape = Broadcast(shape, graph.ShapeOf(input));
  return shape;
}

// Kernels wrap around where a `Number` would go on growing.
std::optional<int64_t> Wrapping(OpKind kind, const std::vector<Number>& operands) {
  const auto bits = [&](size_t i) -> uint64_t { return static_cast<int64_t>(operands[i]); };
  if (kind == OpKind::kAdd) return bits(0) + bits(1);
  if (kind == OpKind::kSub) return bits(0) - bits(1);
  if (kind == OpKind::kMul) return bits(0) * bits(1);
  return std::nullopt;
}

void Apply(const Op& op, const std::vector<const HostTensor*>& inputs, HostTensor& result) {
  Definition::Formula* const formula = Define(op.kind).formula;
  std::vector<View> views;
  for (const HostTensor* input : inputs) {
    views.push_back(View::Broadcasting(input->shape(), result.shape()));
  }
  std::vector<Number> operands(views.size());
  for (int64_t i = 0; i < result.count(); ++i) {
    for (size_t k = 0; k < views.size(); ++k) operands[k] = inputs[k]->Get(views[k].Locate(i));
    if (op.kind == OpKind::kDiv && kIntegers.Has(result.type()) && operands[1] == 0) {
      Fail("an integer is divided by zero");
    }
    const auto wrapped = kIntegers.Has(result.type()) ? Wrapping(op.kind, operands) : std::nullopt;
    result.Set(i, wrapped ? *wrapped : formula(operands.data()));
  }
}

// For a weight that has more elements than its type has values. The other inputs are scalars.
template <class Bits>
void ApplyByTable(const Op& op, std::vector<const HostTensor*> inputs, HostTensor& result) {
  const auto* weight = reinterpret_cast<const Bits*>(inputs[0]->bytes().data());
  std::vector<Bits> patterns(size_t{1} << 8 * sizeof(Bits));
  std::iota(patterns.begin(), patterns.end(), 0);
  const HostTensor all(inputs[0]->type(), {static_cast<int64_t>(patterns.size())}, patterns.data());
  HostTensor table(result.type(), all.shape());
  inputs[0] = &all;
  Apply(op, inputs, table);
  const auto look_up = [&](auto zero) {
    const auto* entries = static_cast<const decltype(zero)*>(table.data());
    std::transform(weight, weight + result.count(), static_cast<decltype(zero)*>(result.data()),
                   [=](Bits bits) { return entries[bits]; });
  };
  const size_t size = SizeOf(result.type());
  size == 1 ? look_up(uint8_t{}) : size == 2 ? look_up(uint16_t{}) : look_up(uint32_t{});
}

void EvaluateElementwise(const Graph& graph, const Op& op, size_t, HostTensor& result) {
  std::vector<const HostTensor*> inputs;
  for (ValueId id : op.inputs) inputs.push_back(&graph.HostOf(id));
  const auto is_scalar = [](const HostTensor* input) { return input->shape().empty(); };
  const size_t size = SizeOf(inputs[0]->type());
  if (size > 2 || SizeOf(result.type()) > 4 || result.count() >> 8 * size == 0 ||
      !std::all_of(inputs.begin() + 1, inputs.end(), is_scalar)) {
    return Apply(op, inputs, result);
  }
  (size == 1 ? ApplyByTable<uint8_t> : ApplyByTable<uint16_t>)(op, inputs, result);
}

// An activation, spelled out by `kFormula` and rounded once.
template <ValueId kFormula(Emitter&, const Op&, ValueId x)>
void Spelled(Emitter& e, const Op& op) {
  const ValueId result = kFormula(e, op, e.Widened(op.inputs[0]));
  e.Assign(e.Cast(result, e.graph().TypeOf(op.output)), op.output);
}

// x (1 + curve) / 2
ValueId Gated(Emitter& e, ValueId x, ValueId curve) {
  const ValueId half = e.WithScalar(OpKind::kMul, x, 0.5);
  return e.Emit(OpKind::kMul, {half, e.WithScalar(OpKind::kAdd, curve, 1)});
}

ValueId Gelu(Emitter& e, const Op&, ValueId x) {
  return Gated(e, x, e.Emit(OpKind::kErf, {e.WithScalar(OpKind::kMul, x, M_SQRT1_2)}));
}

ValueId GeluTanh(Emitter& e, const Op&, ValueId x) {
  const ValueId cube = e.Emit(OpKind::kMul, {x, e.Emit(OpKind::kMul, {x, x})});
  const ValueId sum = e.Emit(OpKind::kAdd, {x, e.WithScalar(OpKind::kMul, cube, 0.044715)});
  return Gated(e, x, e.Emit(OpKind::kTanh, {e.WithScalar(OpKind::kMul, sum, std::sqrt(M_2_PI))}));
}

ValueId HardSwish(Emitter& e, const Op&, ValueId x) {
  const ValueId line = e.WithScalar(OpKind::kAdd, e.WithScalar(OpKind::kMul, x, 1.0 / 6), 0.5);
  return e.Emit(OpKind::kMul, {x, e.Emit(OpKind::kClip, {line}, Bounds{0, 1})});
}

ValueId LeakyRelu(Emitter& e, const Op& op, ValueId x) {
  const ValueId negative = e.Emit(OpKind::kGreater, {e.Scalar(e.graph().TypeOf(x), 0), x});
  const ValueId scaled = e.WithScalar(OpKind::kMul, x, op.As<Coefficients>().alpha);
  return e.Emit(OpKind::kWhere, {negative, scaled, x});
}

ValueId Mish(Emitter& e, const Op&, ValueId x) {
  return e.Emit(OpKind::kMul, {x, e.Emit(OpKind::kTanh, {e.Emit(OpKind::kSoftplus, {x})})});
}

constexpr Kind Elementwise(OpKind kind, size_t inputs = 1, uint32_t traits = kNoTraits) {
  return Kind(kind, InferBroadcast, kElementwise | traits)
      .Inputs(inputs)
      .Reordered(Layout::kBroadcast);
}

// One that shapes are computed with. An integer result is truncated when it is stored, which is
// ONNX's integer division.
constexpr Kind Arithmetic(OpKind kind, size_t inputs, Definition::Formula* formula,
                          uint32_t traits = kNoTraits) {
  return Elementwise(kind, inputs, traits).Evaluated(EvaluateElementwise).ByFormula(formula);
}

constexpr Kind Test(OpKind kind, size_t inputs, Definition::Formula* formula) {
  return Arithmetic(kind, inputs, formula, kCompares);
}

constexpr Kind kKinds[] = {
    Elementwise(OpKind::kChain).Inputs(1, kAnyNumber),
    Elementwise(OpKind::kClip),
    Elementwise(OpKind::kCos),
    Elementwise(OpKind::kElu),
    Elementwise(OpKind::kErf),
    Elementwise(OpKind::kExp),
    Elementwise(OpKind::kLog),
    Elementwise(OpKind::kReciprocal),
    Elementwise(OpKind::kRelu),
    Elementwise(OpKind::kRound),
    Elementwise(OpKind::kSigmoid),
    Elementwise(OpKind::kSign),
    Elementwise(OpKind::kSilu),
    Elementwise(OpKind::kSin),
    Elementwise(OpKind::kSoftplus),
    Elementwise(OpKind::kTanh),
    Elementwise(OpKind::kTan),
    Elementwise(OpKind::kAsin),
    Elementwise(OpKind::kAcos),
    Elementwise(OpKind::kAtan),
    Elementwise(OpKind::kSinh),
    Elementwise(OpKind::kCosh),
    Elementwise(OpKind::kAsinh),
    Elementwise(OpKind::kAcosh),
    Elementwise(OpKind::kAtanh),
    Elementwise(OpKind::kFmod, 2),
    Elementwise(OpKind::kPow, 2),
    Elementwise(OpKind::kGelu).Decomposed(Spelled<Gelu>),
    Elementwise(OpKind::kGeluTanh).Decomposed(Spelled<GeluTanh>),
    Elementwise(OpKind::kHardSwish).Decomposed(Spelled<HardSwish>),
    Elementwise(OpKind::kLeakyRelu).Decomposed(Spelled<LeakyRelu>),
    Elementwise(OpKind::kMish).Decomposed(Spelled<Mish>),
    Arithmetic(OpKind::kAbs, 1, [](Operands x) { return std::fabs(x[0]); }),
    Arithmetic(OpKind::kCast, 1, [](Operands x) { return x[0]; }),
    Arithmetic(OpKind::kCeil, 1, [](Operands x) { return std::ceil(x[0]); }),
    Arithmetic(OpKind::kFloor, 1, [](Operands x) { return std::floor(x[0]); }),
    Arithmetic(OpKind::kNeg, 1, [](Operands x) { return -x[0]; }),
    Arithmetic(OpKind::kSqrt, 1, [](Operands x) { return std::sqrt(x[0]); }),
    Arithmetic(OpKind::kAdd, 2, [](Operands x) { return x[0] + x[1]; }),
    Arithmetic(OpKind::kDiv, 2, [](Operands x) { return x[0] / x[1]; }),
    Arithmetic(OpKind::kMul, 2, [](Operands x) { return x[0] * x[1]; }),
    Arithmetic(OpKind::kSub, 2, [](Operands x) { return x[0] - x[1]; }),
    Arithmetic(OpKind::kMax, 2,
               [](Operands x) { return x[1] > x[0] || x[1] != x[1] ? x[1] : x[0]; }),
    Arithmetic(OpKind::kMin, 2,
               [](Operands x) { return x[1] < x[0] || x[1] != x[1] ? x[1] : x[0]; }),
    Arithmetic(
        OpKind::kWhere, 3, [](Operands x) { return x[0] != 0 ? x[1] : x[2]; }, kHasCondition),
    Test(OpKind::kAnd, 2, [](Operands x) -> Number { return x[0] != 0 && x[1] != 0; }),
    Test(OpKind::kEqual, 2, [](Operands x) -> Number { return x[0] == x[1]; }),
    Test(OpKind::kGreater, 2, [](Operands x) -> Number { return x[0] > x[1]; }),
    Test(OpKind::kGreaterOrEqual, 2, [](Operands x) -> Number { return x[0] >= x[1]; }),
    Test(OpKind::kNot, 1, [](Operands x) -> Number { return x[0] == 0; }),
    Test(OpKind::kOr, 2, [](Operands x) -> Number { return x[0] != 0 || x[1] != 0; }),
};
const KindRegistration kRegistration(kKinds);

}  // namespace
}  // namespace epforge
