#include "passes/epilogue.h"

#include "passes/uses.h"

namespace epforge {
namespace {

constexpr KindSet kPlain{OpKind::kAdd, OpKind::kRelu, OpKind::kClip};

Activation ActivationOf(OpKind kind) {
  if (kind == OpKind::kGelu) return Activation::kGelu;
  if (kind == OpKind::kGeluTanh) return Activation::kGeluTanh;
  return kind == OpKind::kSilu ? Activation::kSilu : Activation::kNone;
}

// `first`, made to do the work of `last`, which reads it as input number `side`.
std::optional<Op> Join(const Graph& graph, Op first, const Op& last, size_t side) {
  if (graph.ShapeOf(first.output) != graph.ShapeOf(last.output)) return {};
  first.output = last.output;
  first.last_node = last.LastNode();
  if (const Activation activation = ActivationOf(last.kind); activation != Activation::kNone) {
    if (first.epilogue.Activates() || first.epilogue.Clamps()) return {};
    first.epilogue.activation = activation;
    return first;
  }
  if (last.kind != OpKind::kAdd) {
    const std::optional<Epilogue> epilogue = Clamped(first.epilogue, last);
    if (!epilogue) return {};
    first.epilogue = *epilogue;
    return first;
  }
  if (first.epilogue.Any()) return {};
  const ValueId addend = last.inputs[1 - side];
  if (!IsBiasOf(graph, first, addend)) {
    if (graph.ShapeOf(addend) != graph.ShapeOf(last.output)) return {};
    first.epilogue.residual = true;
  }
  first.inputs.push_back(addend);
  return first;
}

void FuseKinds(Graph& graph, KindSet kinds, const FusionTest& accepts) {
  const Uses uses(graph);
  for (Op& op : graph.ops) {
    if (!kinds.Has(op.kind) || op.quantized || !kFloats.Has(graph.TypeOf(op.output))) continue;
    for (size_t side = 0; side < op.inputs.size(); ++side) {
      const Op* producer = uses.Producer(op.inputs[side]);
      if (!producer || producer->OutputCount() > 1 || !uses.IsReadOnce(op.inputs[side])) continue;
      std::optional<Op> fused = Join(graph, *producer, op, side);
      if (!fused || !accepts(graph, *fused)) continue;
      // In the place of the last of the two, all its inputs are ready.
      op = std::move(*fused);
      break;
    }
  }
  RemoveUnusedOps(graph);
}

}  // namespace

std::optional<Epilogue> Clamped(Epilogue epilogue, const Op& activation) {
  if (activation.kind != OpKind::kRelu && activation.kind != OpKind::kClip) return {};
  const Bounds bounds = activation.kind == OpKind::kClip ? activation.As<Bounds>() : Bounds{0, {}};
  const float low = bounds.low.value_or(epilogue.low);
  const float high = bounds.high.value_or(epilogue.high);
  epilogue.low = std::max(low, epilogue.low);
  epilogue.high = std::min(high, epilogue.high);
  // This also leaves out a bound that is NaN.
  if (!(epilogue.low < epilogue.high)) return {};
  return epilogue;
}

bool IsBiasOf(const Graph& graph, const Op& product, ValueId addend) {
  if (product.kind != OpKind::kMatMul || product.inputs.size() != 2) return false;
  const std::optional<Shape>& weight = graph.values[product.inputs[1]].shape;
  return weight && weight->size() == 2 && IsStatic(*weight) && ElementCount(*weight) > 0 &&
         graph.values[addend].shape == Shape{weight->back()};
}

void FuseEpilogues(Graph& graph, const FusionTest& accepts) { FuseKinds(graph, kPlain, accepts); }

void FuseActivations(Graph& graph, const FusionTest& accepts) {
  FuseKinds(graph, {kPlain, OpKind::kGelu, OpKind::kGeluTanh, OpKind::kSilu}, accepts);
}

}  // namespace epforge
