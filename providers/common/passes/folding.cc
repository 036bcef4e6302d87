// Each rule rewrites the last operation of its pattern.

#include "passes/folding.h"

#include <cmath>

#include "ops/definition.h"
#include "passes/uses.h"

namespace epforge {
namespace {

QuantizedForm FormOf(const Op& op) {
  QuantizedForm form = op.quantized ? *op.quantized : QuantizedForm{};
  form.inputs.resize(op.inputs.size());
  return form;
}

class Matcher {
 public:
  explicit Matcher(const Graph& graph) : graph_(graph), uses_(graph) {}

  std::optional<Op> Find(const Op& op) const {
    if (Is(op, kHasWeights)) return MatchConstants(op);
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
      Define(resolved.kind).infer(graph_, resolved);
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

  std::optional<Op> MatchConstants(Op op) const {
    bool folded = false;
    for (size_t place = 1; place < op.inputs.size(); ++place) folded |= FoldConstant(op, place);
    if (!folded) return {};
    return op;
  }

  std::optional<Op> MatchBias(ValueId product, ValueId addend) const {
    const Op* producer = SoleProducer(product);
    if (!producer || !graph_.ContentOf(addend) || !IsBiasOf(graph_, *producer, addend)) return {};
    if (producer->quantized && producer->quantized->output) return {};
    Op match = *producer;
    match.inputs.push_back(addend);
    return match;
  }

  std::optional<Op> MatchQuantized(const Op& quantize) const {
    const Op* producer = SoleProducer(quantize.inputs[0]);
    const auto clamp = producer ? Clamped({}, *producer) : std::nullopt;
    if (clamp) producer = SoleProducer(producer->inputs[0]);
    if (!producer || producer->OutputCount() > 1) return {};

    Op match = *producer;
    match.epilogue = clamp.value_or(Epilogue{});
    QuantizedForm form = FormOf(*producer);
    form.output = PerTensor(quantize);
    if (!form.output || form.dynamic) return {};
    const size_t activations = Is(*producer, kHasWeights) ? 1 : producer->inputs.size();
    for (size_t place = 0; place < activations; ++place) {
      const Op* dequantize = uses_.Producer(producer->inputs[place], OpKind::kDequantize);
      if (!dequantize || !kBytes.Has(graph_.TypeOf(dequantize->inputs[0]))) return {};
      form.inputs[place] = PerTensor(*dequantize);
      if (!form.inputs[place]) return {};
      match.inputs[place] = dequantize->inputs[0];
    }
    match.quantized = std::make_shared<QuantizedForm>(std::move(form));
    return match;
  }

  // Cast(MatMulInteger(DynamicQuantizeLinear(x), weight)) * (x's scale * the weight's scale)
  std::optional<Op> MatchDynamic(ValueId sums, ValueId scales) const {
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

    Op match = *product;
    match.Become(OpKind::kMatMul, {x, weight});
    match.quantized = std::make_shared<QuantizedForm>(
        QuantizedForm{{std::nullopt, std::move(quantization)}, std::nullopt, true});
    return match;
  }

  const Graph& graph_;
  const Uses uses_;
};

}  // namespace

void Fold(Graph& graph, const FusionTest& accepts) {
  const Matcher matcher(graph);
  for (Op& op : graph.ops) {
    std::optional<Op> fused = op.on_host ? std::nullopt : matcher.Find(op);
    if (!fused) continue;
    fused->output = op.output;
    fused->last_node = op.LastNode();
    if (accepts(graph, *fused)) op = std::move(*fused);
  }
  RemoveUnusedOps(graph);
}

}  // namespace epforge
