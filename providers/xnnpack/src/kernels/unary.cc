// Elementwise operations of one operand.

#include <cmath>
#include <cstring>
#include <limits>

#include "kernels/registry.h"
#include "simd/kernels.h"

namespace epforge::xnnpack {
namespace {

template <xnn_unary_operator kKind>
void Node(Lowering& lowering) {
  const Shape shape{lowering.graph.CountOf(lowering.op.output)};
  lowering.define = [=, &op = lowering.op](Subgraph& subgraph) {
    subgraph.Unary(kKind, subgraph.Input(op.inputs[0], shape), subgraph.Output(op.output, shape));
  };
}

using Stretch = std::function<void(const char* x, char* y, size_t count)>;

void Stretches(Lowering& lowering, Stretch stretch) {
  const size_t count = lowering.graph.CountOf(lowering.op.output);
  const size_t from = SizeOf(lowering.graph.TypeOf(lowering.op.inputs[0]));
  const size_t to = SizeOf(lowering.graph.TypeOf(lowering.op.output));
  lowering.run = [=, &op = lowering.op](const Frame& frame) {
    frame.threads.ForRanges(count, 1, [&](size_t begin, size_t end) {
      stretch(frame.At(op.inputs[0]) + begin * from, frame.At(op.output) + begin * to, end - begin);
    });
  };
}

template <class From = float, class Formula>
void Map(Lowering& lowering, Formula formula) {
  Stretches(lowering, [formula](const char* x, char* y, size_t count) {
    const auto* from = reinterpret_cast<const From*>(x);
    std::transform(from, from + count, reinterpret_cast<decltype(formula(*from))*>(y), formula);
  });
}

template <float (*kFormula)(float)>
void Map(Lowering& lowering) {
  Map(lowering, [](float x) { return kFormula(x); });
}

// `formula` takes any number, and gives one of the same type.
template <class Formula>
void MapNumbers(Lowering& lowering, Formula formula) {
  WithType(lowering.graph.TypeOf(lowering.op.output), [&](auto zero) {
    Map<decltype(zero)>(lowering,
                        [formula](decltype(zero) x) -> decltype(zero) { return formula(x); });
  });
}

template <auto kLoop, class... Floats>
void Vectorized(Lowering& lowering, Floats... coefficients) {
  Stretches(lowering, [=, loop = Vectors().activations.*kLoop](const char* x, char* y,
                                                               size_t count) {
    loop(reinterpret_cast<const float*>(x), reinterpret_cast<float*>(y), count, coefficients...);
  });
}

bool IsFloat(const Lowering& lowering) {
  return lowering.graph.TypeOf(lowering.op.output) == DataType::kFloat;
}

// The lowest integer is its own negative.
template <class T>
T Negated(T x) {
  if constexpr (std::is_integral_v<T>) return 0 - static_cast<uint64_t>(x);
  return -x;
}

void Abs(Lowering& lowering) {
  if (IsFloat(lowering)) return Node<xnn_unary_abs>(lowering);
  MapNumbers(lowering, [](auto x) { return x > 0 ? x : Negated(x); });
}

void Neg(Lowering& lowering) {
  if (IsFloat(lowering)) return Node<xnn_unary_negate>(lowering);
  MapNumbers(lowering, [](auto x) { return Negated(x); });
}

void Sign(Lowering& lowering) {
  MapNumbers(lowering, [](auto x) { return x > 0 ? 1 : x == 0 || x != x ? x : -1; });
}

void Clip(Lowering& lowering) {
  const Op& op = lowering.op;
  const Bounds bounds = op.kind == OpKind::kClip ? op.As<Bounds>() : Bounds{0, {}};
  const DataType type = lowering.graph.TypeOf(op.output);
  const Number high = bounds.high.value_or(Highest(type));
  const Number low = std::min(bounds.low.value_or(Lowest(type)), high);
  if (IsFloat(lowering)) return Vectorized<&Activations::clip>(lowering, float(low), float(high));
  WithType(type, [&](auto zero) {
    using T = decltype(zero);
    Map<T>(lowering,
           [least = T(low), most = T(high)](T x) { return std::min(std::max(x, least), most); });
  });
}

void LeakyRelu(Lowering& lowering) {
  Vectorized<&Activations::leaky_relu>(lowering, lowering.op.As<Coefficients>().alpha);
}

void Elu(Lowering& lowering) {
  const Coefficients given = lowering.op.As<Coefficients>();
  Vectorized<&Activations::elu>(lowering, given.alpha, given.scale);
}

float Reciprocal(float x) { return 1 / x; }
float Softplus(float x) { return std::max(x, 0.0f) + std::log1p(std::exp(-std::fabs(x))); }
float Mish(float x) { return x * std::tanh(Softplus(x)); }

// ONNX leaves a float beyond the integer's range open, and C++ forbids converting it.
template <class To, class From>
To Converted(From x) {
  if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
    return std::fabs(x) < 0x1p63f ? static_cast<int64_t>(x) : std::numeric_limits<To>::min();
  }
  return x;
}

template <class To, class From>
To SameBits(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

float FromBfloat16(uint16_t bits) { return SameBits<float>(uint32_t{bits} << 16); }

// Rounds to the nearest, and ties to even.
uint16_t ToBfloat16(float x) {
  const auto bits = SameBits<uint32_t>(x);
  return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Between float and one of `kNarrowFloats`.
void CastNarrow(Lowering& lowering, DataType from, DataType to) {
  if (from == DataType::kBfloat16)
    return Map<uint16_t>(lowering, [](uint16_t x) { return FromBfloat16(x); });
  if (to == DataType::kBfloat16) return Map(lowering, [](float x) { return ToBfloat16(x); });
  const Shape shape{lowering.graph.CountOf(lowering.op.output)};
  const auto element = [](DataType type) {
    return Element{type == DataType::kFloat ? xnn_datatype_fp32 : xnn_datatype_fp16};
  };
  lowering.define = [=, &op = lowering.op](Subgraph& subgraph) {
    subgraph.Unary(xnn_unary_convert, subgraph.Input(op.inputs[0], shape, element(from)),
                   subgraph.Output(op.output, shape, element(to)));
  };
}

void Cast(Lowering& lowering) {
  const DataType to = lowering.graph.TypeOf(lowering.op.output);
  const DataType given = lowering.graph.TypeOf(lowering.op.inputs[0]);
  if (kNarrowFloats.Has(given) || kNarrowFloats.Has(to)) return CastNarrow(lowering, given, to);
  WithType(lowering.graph.TypeOf(lowering.op.inputs[0]), [&](auto from) {
    using From = decltype(from);
    if (to == DataType::kBool) return Map<From>(lowering, [](From x) -> uint8_t { return x != 0; });
    WithType(to, [&](auto zero) {
      Map<From>(lowering, [](From x) { return Converted<decltype(zero)>(x); });
    });
  });
}

void CheckCast(const Graph& graph, const Op& op) {
  const DataType to = graph.TypeOf(op.output);
  const DataType from = graph.TypeOf(op.inputs[0]);
  const TypeSet targets = kNarrowFloats.Has(from)    ? TypeSet(DataType::kFloat)
                          : from == DataType::kFloat ? TypeSet{kValues, kNarrowFloats}
                                                     : kValues;
  if (!targets.Has(to)) Refuse(Cause::kType, "it is not supported for ", Name(to));
}

void Not(Lowering& lowering) {
  Map<uint8_t>(lowering, [](uint8_t x) -> uint8_t { return !x; });
}

constexpr DataType kFloat = DataType::kFloat;

const KernelRegistration kRegistration{
    {OpKind::kAbs, kNumbers, Abs},
    {OpKind::kCast, {kValues, kNarrowFloats}, Cast, CheckCast},
    {OpKind::kCeil, kFloat, Node<xnn_unary_ceiling>},
    {OpKind::kClip, kNumbers, Clip},
    {OpKind::kCos, kFloat, Map<cosf>},
    {OpKind::kElu, kFloat, Elu},
    {OpKind::kErf, kFloat, Vectorized<&Activations::erf>},
    {OpKind::kExp, kFloat, Map<expf>},
    {OpKind::kFloor, kFloat, Node<xnn_unary_floor>},
    {OpKind::kGelu, kFloat, Vectorized<&Activations::gelu>},
    {OpKind::kGeluTanh, kFloat, Vectorized<&Activations::gelu_tanh>},
    {OpKind::kHardSwish, kFloat, Vectorized<&Activations::hard_swish>},
    {OpKind::kLeakyRelu, kFloat, LeakyRelu},
    {OpKind::kLog, kFloat, Map<logf>},
    {OpKind::kMish, kFloat, Map<Mish>},
    {OpKind::kNeg, kNumbers, Neg},
    {OpKind::kNot, DataType::kBool, Not},
    {OpKind::kReciprocal, kFloat, Map<Reciprocal>},
    {OpKind::kRelu, kNumbers, Clip},
    {OpKind::kRound, kFloat, Node<xnn_unary_bankers_rounding>},
    {OpKind::kSigmoid, kFloat, Vectorized<&Activations::sigmoid>},
    {OpKind::kSign, kNumbers, Sign},
    {OpKind::kSilu, kFloat, Vectorized<&Activations::silu>},
    {OpKind::kSin, kFloat, Map<sinf>},
    {OpKind::kSoftplus, kFloat, Map<Softplus>},
    {OpKind::kSqrt, kFloat, Map<sqrtf>},
    {OpKind::kTan, kFloat, Map<tanf>},
    {OpKind::kAsin, kFloat, Map<asinf>},
    {OpKind::kAcos, kFloat, Map<acosf>},
    {OpKind::kAtan, kFloat, Map<atanf>},
    {OpKind::kSinh, kFloat, Map<sinhf>},
    {OpKind::kCosh, kFloat, Map<coshf>},
    {OpKind::kAsinh, kFloat, Map<asinhf>},
    {OpKind::kAcosh, kFloat, Map<acoshf>},
    {OpKind::kAtanh, kFloat, Map<atanhf>},
    {OpKind::kTanh, kFloat, Vectorized<&Activations::tanh>},
};

}  // namespace
}  // namespace epforge::xnnpack
