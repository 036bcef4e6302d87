// Each rule rewrites the last operation of its pattern.

#include "passes/folding.h"

#include <cmath>
#include <unordered_map>

#include "graph/error.h"
#include "passes/uses.h"

namespace epforge {
namespace {

QuantizedForm FormOf(const Op& op) {
  QuantizedForm form = op.quantized ? *op.quantized : QuantizedForm{};
  form.inputs.resize(op.inputs.size());
  return form;
}

// Zeros in the form that the first input of `op` has.
ValueId StoredZeros(Graph& graph, const Op& op, const Shape& shape) {
  const Quantization* quantization = op.QuantizationOf(0);
  const std::vector<Number> zeros(ElementCount(shape),
                                  quantization ? quantization->zero_points[0] : 0);
  return graph.AddConstant(HostTensor::Of(graph.TypeOf(op.inputs[0]), shape, zeros));
}

// A fused operation, and the value whose producer it is made from.
struct Match {
  Op op;
  ValueId origin;
};

class Matcher {
 public:
  explicit Matcher(const Graph& graph) : graph_(graph), uses_(graph) {}

  std::optional<Match> Find(const Op& op) const {
    if (HasWeights(op.kind)) return MatchConstants(op);
    if (op.kind == OpKind::kQuantize) return MatchQuantized(op);
    if (op.kind != OpKind::kAdd && op.kind != OpKind::kMul) return {};
    for (size_t side = 0; side < 2; ++side) {
      const ValueId first = op.inputs[side];
      const ValueId second = op.inputs[1 - side];
      auto match = op.kind == OpKind::kAdd ? MatchBias(first, second) : MatchDynamic(first, second);
      if (match) return match;
    }
    return {};
  }

 private:
  const Op* SoleProducer(ValueId id) const {
    return uses_.IsReadOnce(id) ? uses_.Producer(id) : nullptr;
  }

  std::optional<HostTensor> ListOf(ValueId id) const {
    const void* content = graph_.ContentOf(id);
    if (!content || graph_.ShapeOf(id).size() > 1 || graph_.CountOf(id) == 0) return {};
    return HostTensor(graph_.TypeOf(id), graph_.ShapeOf(id), content);
  }

  std::optional<Quantization> Parameters(ValueId scale, ValueId zero_point) const {
    const std::optional<HostTensor> scales = ListOf(scale);
    const std::optional<HostTensor> zero_points = ListOf(zero_point);
    if (!scales || !zero_points) return {};
    const int64_t count = std::max(scales->count(), zero_points->count());
    const auto element = [](const HostTensor& list, int64_t i) {
      return list.Get(i % list.count());
    };
    for (int64_t given : {scales->count(), zero_points->count()}) {
      if (given != 1 && given != count) return {};
    }
    Quantization result;
    for (int64_t i = 0; i < count; ++i) {
      result.scales.push_back(element(*scales, i));
      result.zero_points.push_back(element(*zero_points, i));
      if (!std::isnormal(result.scales.back()) || result.scales.back() < 0) return {};
    }
    return result;
  }

  std::optional<Quantization> PerTensor(const Op& conversion) const {
    auto result = Parameters(conversion.inputs[1], conversion.inputs[2]);
    return result && result->scales.size() == 1 ? result : std::nullopt;
  }

  // Makes input number `place` the constant that is dequantised to give it.
  bool FoldConstant(Op& op, size_t place) const {
    const Op* producer = uses_.Producer(op.inputs[place], OpKind::kDequantize);
    if (!producer || !graph_.ContentOf(producer->inputs[0])) return false;
    auto quantization = Parameters(producer->inputs[1], producer->inputs[2]);
    if (!quantization) return false;
    Op resolved = *producer;
    try {
      resolved.resolve(graph_, resolved);
    } catch (const Error&) {
      return false;  // The plan will report it, with the node's name.
    }
    quantization->axis = resolved.As<Axis>().axis;
    QuantizedForm form = FormOf(op);
    form.inputs[place] = std::move(quantization);
    op.inputs[place] = producer->inputs[0];
    op.quantized = std::make_shared<QuantizedForm>(std::move(form));
    return true;
  }

  std::optional<Match> MatchConstants(Op op) const {
    bool folded = false;
    for (size_t place = 1; place < op.inputs.size(); ++place) folded |= FoldConstant(op, place);
    if (!folded) return {};
    return Match{op, op.output};
  }

  std::optional<Match> MatchBias(ValueId product, ValueId addend) const {
    const Op* producer = SoleProducer(product);
    if (!producer || !graph_.ContentOf(addend) || !IsBiasOf(graph_, *producer, addend)) return {};
    if (producer->quantized && producer->quantized->output) return {};
    Match match{*producer, product};
    match.op.inputs.push_back(addend);
    return match;
  }

  std::optional<Match> MatchQuantized(const Op& quantize) const {
    ValueId origin = quantize.inputs[0];
    const Op* producer = SoleProducer(origin);
    const auto clamp = producer ? Clamped({}, *producer) : std::nullopt;
    if (clamp) {
      origin = producer->inputs[0];
      producer = SoleProducer(origin);
    }
    if (!producer || producer->inputs.empty()) return {};

    Match match{*producer, origin};
    match.op.epilogue = clamp.value_or(Epilogue{});
    QuantizedForm form = FormOf(*producer);
    form.output = PerTensor(quantize);
    if (!form.output || form.dynamic) return {};
    const size_t activations = HasWeights(producer->kind) ? 1 : producer->inputs.size();
    for (size_t place = 0; place < activations; ++place) {
      const Op* dequantize = uses_.Producer(producer->inputs[place], OpKind::kDequantize);
      if (!dequantize || !kBytes.Has(graph_.TypeOf(dequantize->inputs[0]))) return {};
      form.inputs[place] = PerTensor(*dequantize);
      if (!form.inputs[place]) return {};
      match.op.inputs[place] = dequantize->inputs[0];
    }
    match.op.quantized = std::make_shared<QuantizedForm>(std::move(form));
    return match;
  }

  // Cast(MatMulInteger(DynamicQuantizeLinear(x), weight)) * (x's scale * the weight's scale)
  std::optional<Match> MatchDynamic(ValueId sums, ValueId scales) const {
    const Op* cast = SoleProducer(sums);
    if (!cast || cast->kind != OpKind::kCast || graph_.TypeOf(sums) != DataType::kFloat) return {};
    const Op* product = SoleProducer(cast->inputs[0]);
    const Op* both = uses_.Producer(scales, OpKind::kMul);
    if (!product || product->kind != OpKind::kMatMulInteger || !both) return {};
    const Op* quantize = uses_.Producer(product->inputs[0], OpKind::kQuantize);
    if (!quantize || quantize->inputs[2] != product->inputs[2]) return {};
    const ValueId x = quantize->inputs[0];
    const auto derives = [&](ValueId id, OpKind kind) {
      const Op* op = uses_.Producer(id, kind);
      return op && op->inputs[0] == x;
    };
    if (!derives(quantize->inputs[1], OpKind::kDynamicScale) ||
        !derives(quantize->inputs[2], OpKind::kDynamicZeroPoint)) {
      return {};
    }
    const size_t side = both->inputs[0] == quantize->inputs[1] ? 0 : 1;
    auto quantization = Parameters(both->inputs[1 - side], product->inputs[3]);
    const ValueId weight = product->inputs[1];
    if (both->inputs[side] != quantize->inputs[1] || !quantization || !graph_.ContentOf(weight)) {
      return {};
    }
    const Shape& shape = graph_.ShapeOf(weight);
    const int64_t count = quantization->scales.size();
    if (shape.size() != 2 || (count != 1 && count != shape[1])) return {};
    quantization->axis = 1;

    Match match{*product, product->output};
    match.op.Become(OpKind::kMatMul, {x, weight});
    match.op.quantized = std::make_shared<QuantizedForm>(
        QuantizedForm{{std::nullopt, std::move(quantization)}, std::nullopt, true});
    return match;
  }

  const Graph& graph_;
  const Uses uses_;
};

}  // namespace

Folding::Folding(Graph& graph, const FusionTest& accepts) {
  const Matcher matcher(graph);
  const Uses uses(graph);
  // For each rewritten operation's output, where its work came from.
  std::unordered_map<ValueId, Op> sources;
  for (Op& op : graph.ops) {
    std::optional<Match> match = matcher.Find(op);
    if (!match) continue;
    match->op.output = op.output;
    if (!accepts(graph, match->op)) continue;
    const auto earlier = sources.find(match->origin);
    sources[op.output] = earlier == sources.end() ? *uses.Producer(match->origin) : earlier->second;
    op = std::move(match->op);
  }
  RemoveUnusedOps(graph);
  for (const Op& op : graph.ops) {
    if (sources.count(op.output)) folds_.push_back({sources.at(op.output), op});
  }
}

void Folding::Apply(Graph& graph) const {
  const Uses uses(graph);
  for (const Fold& fold : folds_) {
    const Op* source = uses.Producer(fold.source.output, fold.source.kind);
    const Op* last = uses.Producer(fold.result.output);
    // With these shapes it may have become a view, or have nothing to do.
    if (!source || !last) continue;
    std::vector<ValueId> inputs = fold.source.inputs;
    Op result = fold.result;
    // Zeros have taken the place of a convolution's empty image.
    if (HasWeights(source->kind) && source->inputs[0] != inputs[0]) {
      inputs[0] = source->inputs[0];
      result.inputs[0] = StoredZeros(graph, result, graph.ShapeOf(inputs[0]));
    }
    if (source->inputs != inputs) continue;
    result.attributes = source->attributes;
    graph.ops[last - graph.ops.data()] = std::move(result);
  }
  RemoveUnusedOps(graph);
}

}  // namespace epforge
