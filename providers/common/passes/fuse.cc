// Each rule rewrites the last operation of its pattern. The others go if nothing else reads them.

#include <algorithm>
#include <array>
#include <cmath>

#include "passes/specialize.h"
#include "passes/uses.h"

namespace epforge {
namespace {

// Exporters write constants with five digits or more.
constexpr Number kConstantTolerance = 1e-5;

class Matcher {
 public:
  explicit Matcher(const Graph& graph) : graph_(graph), uses_(graph) {}

  // The fused form of `op`, if it ends a pattern.
  std::optional<Op> Match(const Op& op) const {
    if (op.kind != OpKind::kAdd && op.kind != OpKind::kMul && op.kind != OpKind::kDiv) return {};
    if (op.quantized) return {};
    Op fused = op;
    const ValueId a = op.inputs[0];
    const ValueId b = op.inputs[1];
    bool found = false;
    if (op.kind == OpKind::kDiv) {
      found = MatchLayerNorm(a, b, fused);
    } else {
      const auto match = [&](ValueId first, ValueId second) {
        if (op.kind == OpKind::kAdd) {
          return MatchAffine(first, second, 2, fused) || MatchRotary(first, second, fused);
        }
        return MatchAffine(first, second, 1, fused) || MatchRmsNorm(first, second, fused) ||
               MatchSilu(first, second, fused) || MatchGelu(first, second, fused);
      };
      found = match(a, b) || match(b, a);
    }
    // A constant of higher rank may have broadcast the result.
    if (!found || graph_.ShapeOf(fused.inputs[0]) != graph_.ShapeOf(op.output)) return {};
    return fused;
  }

 private:
  const Op* Producer(ValueId id, OpKind kind) const {
    const Op* op = uses_.Producer(id, kind);
    return op && !op->quantized ? op : nullptr;
  }

  ValueId Operand(ValueId id, OpKind kind) const {
    const Op* op = Producer(id, kind);
    return op ? op->inputs[0] : kNoValue;
  }

  bool Equals(ValueId id, Number expected) const {
    const std::optional<Number> scalar = graph_.ScalarOf(id);
    if (!scalar || kIntegers.Has(graph_.TypeOf(id))) return false;
    const Number rounded = HostTensor::Of(graph_.TypeOf(id), {}, {expected}).Get(0);
    return std::fabs(*scalar - rounded) <= kConstantTolerance * rounded;
  }

  // The x of `id = x (kind) constant`.
  ValueId OperandBeside(ValueId id, OpKind kind, Number constant) const {
    const Op* op = Producer(id, kind);
    if (!op) return kNoValue;
    if (Equals(op->inputs[1], constant)) return op->inputs[0];
    const bool commutes = kind == OpKind::kAdd || kind == OpKind::kMul;
    return commutes && Equals(op->inputs[0], constant) ? op->inputs[1] : kNoValue;
  }

  // The y of `id = x (kind) y`, in either order.
  ValueId OtherOperand(ValueId id, OpKind kind, ValueId x) const {
    const Op* op = Producer(id, kind);
    if (!op) return kNoValue;
    return op->inputs[0] == x ? op->inputs[1] : op->inputs[1] == x ? op->inputs[0] : kNoValue;
  }

  ValueId Squared(ValueId id) const {
    const Op* product = Producer(id, OpKind::kMul);
    if (product && product->inputs[0] == product->inputs[1]) return product->inputs[0];
    return OperandBeside(id, OpKind::kPow, 2);
  }

  // The first axis of a mean over the last axes that keeps them.
  std::optional<int64_t> TrailingMeanAxis(ValueId id) const {
    const Op* mean = Producer(id, OpKind::kReduceMean);
    if (!mean) return {};
    const Shape& axes = mean->As<Axes>().axes;
    const size_t rank = graph_.ShapeOf(mean->inputs[0]).size();
    if (axes.empty() || graph_.RankOf(id) != rank || axes[0] + axes.size() != rank) return {};
    return axes[0];
  }

  // The x of `id = x - mean(x)`.
  ValueId Centered(ValueId id, int64_t axis) const {
    const Op* difference = Producer(id, OpKind::kSub);
    if (!difference || TrailingMeanAxis(difference->inputs[1]) != axis) return kNoValue;
    const ValueId x = difference->inputs[0];
    return Operand(difference->inputs[1], OpKind::kReduceMean) == x ? x : kNoValue;
  }

  bool MatchLayerNorm(ValueId centered, ValueId deviation, Op& fused) const {
    const Op* sum = Producer(Operand(deviation, OpKind::kSqrt), OpKind::kAdd);
    for (size_t side = 0; sum && side < 2; ++side) {
      const ValueId variance = sum->inputs[side];
      const std::optional<Number> epsilon = graph_.ScalarOf(sum->inputs[1 - side]);
      const std::optional<int64_t> axis = TrailingMeanAxis(variance);
      if (!epsilon || !axis) continue;
      const ValueId x = Centered(centered, *axis);
      const ValueId squared = Squared(Operand(variance, OpKind::kReduceMean));
      if (x == kNoValue || Centered(squared, *axis) != x) continue;
      if (graph_.RankOf(variance) != graph_.RankOf(x)) continue;
      fused.Become(OpKind::kLayerNorm, {x}, Normalization{*axis, static_cast<float>(*epsilon)});
      return true;
    }
    return false;
  }

  // Makes `operand` input number `place` of a LayerNorm: its scale, or its bias.
  bool MatchAffine(ValueId normalized, ValueId operand, size_t place, Op& fused) const {
    const Op* norm = Producer(normalized, OpKind::kLayerNorm);
    if (!norm || norm->inputs.size() != place || !uses_.IsReadOnce(normalized)) return false;
    Shape shape = graph_.ShapeOf(normalized);
    std::fill_n(shape.begin(), norm->As<Normalization>().axis, 1);
    if (WithRank(graph_.ShapeOf(operand), shape.size()) != shape) return false;
    fused.Become(OpKind::kLayerNorm, norm->inputs, norm->attributes);
    fused.inputs.push_back(operand);
    return true;
  }

  // The x and the divisor of `id = x / divisor`, which may be written with a reciprocal.
  std::pair<ValueId, ValueId> Quotient(ValueId id) const {
    if (const Op* op = Producer(id, OpKind::kDiv)) return {op->inputs[0], op->inputs[1]};
    const Op* product = Producer(id, OpKind::kMul);
    for (size_t side = 0; product && side < 2; ++side) {
      const ValueId factor = product->inputs[side];
      const Op* inverse = Producer(factor, OpKind::kDiv);
      const ValueId divisor = inverse && Equals(inverse->inputs[0], 1)
                                  ? inverse->inputs[1]
                                  : Operand(factor, OpKind::kReciprocal);
      if (divisor != kNoValue) return {product->inputs[1 - side], divisor};
    }
    return {kNoValue, kNoValue};
  }

  bool MatchRmsNorm(ValueId normalized, ValueId scale, Op& fused) const {
    const auto [x, root] = Quotient(normalized);
    const Op* sum = Producer(Operand(root, OpKind::kSqrt), OpKind::kAdd);
    for (size_t side = 0; sum && side < 2; ++side) {
      const ValueId mean = sum->inputs[side];
      const std::optional<Number> epsilon = graph_.ScalarOf(sum->inputs[1 - side]);
      const Shape& shape = graph_.ShapeOf(x);
      const int64_t axis = shape.size() - 1;
      if (!epsilon || TrailingMeanAxis(mean) != axis) continue;
      if (Squared(Operand(mean, OpKind::kReduceMean)) != x) continue;
      if (graph_.ShapeOf(scale) != Shape{shape.back()}) continue;
      fused.Become(OpKind::kRmsNorm, {x, scale}, Normalization{axis, static_cast<float>(*epsilon)});
      return true;
    }
    return false;
  }

  // The x of which `id` is the first or the second half, along the last of four axes.
  ValueId Halved(ValueId id, bool second) const {
    const Op* slice = Producer(id, OpKind::kSlice);
    if (!slice || graph_.RankOf(id) != 4) return kNoValue;
    Shape whole = graph_.ShapeOf(id);
    const SliceRange& range = slice->As<SliceRange>();
    if (range.starts != Shape{0, 0, 0, second * whole[3]} || range.steps[3] != 1) return kNoValue;
    whole[3] *= 2;
    return graph_.ShapeOf(slice->inputs[0]) == whole ? slice->inputs[0] : kNoValue;
  }

  // x * cosines + Concat(-(x's second half), x's first half) * sines
  bool MatchRotary(ValueId straight, ValueId crossed, Op& fused) const {
    const Op* product = Producer(crossed, OpKind::kMul);
    for (size_t side = 0; product && side < 2; ++side) {
      const Op* turned = Producer(product->inputs[side], OpKind::kConcat);
      if (!turned || turned->inputs.size() != 2 || turned->As<Axis>().axis != 3) continue;
      const ValueId x = Halved(turned->inputs[1], false);
      if (x == kNoValue || Halved(Operand(turned->inputs[0], OpKind::kNeg), true) != x) continue;
      const ValueId cosines = OtherOperand(straight, OpKind::kMul, x);
      const ValueId sines = product->inputs[1 - side];
      const Shape& table = graph_.ShapeOf(sines);
      if (cosines == kNoValue || graph_.ShapeOf(cosines) != table) continue;
      if (table.size() != 4 || table[3] != graph_.ShapeOf(x)[3]) continue;
      fused.Become(OpKind::kRotary, {x, cosines, sines}, Rotating{});
      return true;
    }
    return false;
  }

  bool MatchSilu(ValueId x, ValueId gate, Op& fused) const {
    if (Operand(gate, OpKind::kSigmoid) != x) return false;
    fused.Become(OpKind::kSilu, {x});
    return true;
  }

  // Which GELU has `gate` as its factor `1 + ...`.
  std::optional<OpKind> GeluOf(ValueId x, ValueId gate) const {
    const ValueId curve = OperandBeside(gate, OpKind::kAdd, 1);
    const ValueId scaled = Operand(curve, OpKind::kErf);
    if (OperandBeside(scaled, OpKind::kDiv, M_SQRT2) == x ||
        OperandBeside(scaled, OpKind::kMul, M_SQRT1_2) == x) {
      return OpKind::kGelu;
    }
    const ValueId sum =
        OperandBeside(Operand(curve, OpKind::kTanh), OpKind::kMul, std::sqrt(M_2_PI));
    const ValueId cube = OperandBeside(OtherOperand(sum, OpKind::kAdd, x), OpKind::kMul, 0.044715);
    if (OperandBeside(cube, OpKind::kPow, 3) == x ||
        Squared(OtherOperand(cube, OpKind::kMul, x)) == x) {
      return OpKind::kGeluTanh;
    }
    return {};
  }

  // One half, x and the gate, multiplied in any order.
  bool MatchGelu(ValueId pair, ValueId third, Op& fused) const {
    const Op* product = Producer(pair, OpKind::kMul);
    if (!product) return false;
    std::array<ValueId, 3> factors{product->inputs[0], product->inputs[1], third};
    std::sort(factors.begin(), factors.end());
    do {
      const auto [half, x, gate] = factors;
      if (const auto kind = Equals(half, 0.5) ? GeluOf(x, gate) : std::nullopt) {
        fused.Become(*kind, {x});
        return true;
      }
    } while (std::next_permutation(factors.begin(), factors.end()));
    return false;
  }

  const Graph& graph_;
  const Uses uses_;
};

}  // namespace

void Fuse(Graph& graph, const Backend& backend) {
  const Matcher matcher(graph);
  for (Op& op : graph.ops) {
    std::optional<Op> fused = matcher.Match(op);
    if (fused && backend.Accepts(graph, *fused)) op = std::move(*fused);
  }
}

}  // namespace epforge
