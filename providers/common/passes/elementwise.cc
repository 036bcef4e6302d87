#include "passes/elementwise.h"

#include "ops/chain.h"
#include "passes/uses.h"

namespace epforge {
namespace {

bool IsRowOf(const Shape& addend, Shape whole, int64_t axis) {
  std::fill_n(whole.begin(), axis, 1);
  return addend.size() <= whole.size() && WithRank(addend, whole.size()) == whole;
}

// The Add that makes `id`, with a term of that shape first. The other has it too, or is one row.
std::optional<Op> SumThatMakes(const Graph& graph, const Uses& uses, ValueId id, int64_t axis) {
  const Op* found = uses.Producer(id, OpKind::kAdd);
  if (!found || !IsChainable(graph, *found)) return {};
  Op sum = *found;
  const Shape& shape = graph.ShapeOf(id);
  if (graph.ShapeOf(sum.inputs[0]) != shape) std::swap(sum.inputs[0], sum.inputs[1]);
  const Shape& addend = graph.ShapeOf(sum.inputs[1]);
  if (graph.ShapeOf(sum.inputs[0]) != shape) return {};
  if (addend != shape && !IsRowOf(addend, shape, axis)) return {};
  return sum;
}

std::optional<Op> WithSum(const Graph& graph, const Uses& uses, const Op& norm) {
  const auto [axis, epsilon] = norm.As<Normalization>();
  const ValueId x = norm.inputs[0];
  const std::optional<Op> sum = SumThatMakes(graph, uses, x, axis);
  if (!sum) return {};
  Op fused = norm;
  fused.node = sum->node;
  fused.last_node = norm.LastNode();
  std::vector<ValueId> terms = sum->inputs;
  if (norm.kind == OpKind::kRmsNorm) {
    if (graph.ShapeOf(terms[1]) != graph.ShapeOf(x)) return {};
    fused.inputs = {terms[0], norm.inputs[1], terms[1]};
    fused.further_outputs = {x};
    return fused;
  }
  // Each pair is added in the model's order.
  for (size_t side = 0; side < 2 && terms.size() == 2; ++side) {
    const ValueId term = terms[side];
    if (!uses.IsReadOnce(term) || graph.ShapeOf(term) != graph.ShapeOf(x)) continue;
    if (const std::optional<Op> inner = SumThatMakes(graph, uses, term, axis)) {
      terms = {inner->inputs[0], inner->inputs[1], terms[1 - side]};
      fused.node = inner->node;
    }
  }
  fused.Become(OpKind::kSumNorm, terms,
               Summing{axis, epsilon, static_cast<int64_t>(terms.size()) - 1});
  fused.inputs.insert(fused.inputs.end(), norm.inputs.begin() + 1, norm.inputs.end());
  if (!uses.IsReadOnce(x)) fused.further_outputs = {x};
  return fused;
}

// `first`, which is chainable or a Chain, and then `last`.
Op Chained(const Op& first, const Op& last) {
  Op chain = first;
  const auto operand = [&](ValueId id) -> int64_t {
    if (id == first.output) return kPreviousResult;
    const auto found = std::find(chain.inputs.begin(), chain.inputs.end(), id);
    if (found != chain.inputs.end()) return found - chain.inputs.begin();
    chain.inputs.push_back(id);
    return chain.inputs.size() - 1;
  };
  std::vector<Link> links = LinksOf(first);
  Link& link = links.emplace_back(LinksOf(last)[0]);
  link.left = operand(last.inputs[0]);
  if (last.inputs.size() > 1) link.right = operand(last.inputs[1]);
  chain.kind = OpKind::kChain;
  chain.attributes = ChainingOf(links);
  chain.output = last.output;
  chain.last_node = last.LastNode();
  return chain;
}

}  // namespace

void FuseSums(Graph& graph, const FusionTest& accepts) {
  const Uses uses(graph);
  for (Op& op : graph.ops) {
    const bool is_plain_rms = op.kind == OpKind::kRmsNorm && op.inputs.size() == 2;
    if ((op.kind != OpKind::kLayerNorm && !is_plain_rms) || op.quantized) continue;
    const std::optional<Op> fused = WithSum(graph, uses, op);
    if (!fused) continue;
    // It takes the Add's place, as the sum may have earlier readers. Its weights must be ready.
    Op& sum = graph.ops[uses.Producer(op.inputs[0]) - graph.ops.data()];
    const auto is_later = [&](ValueId id) {
      return uses.Producer(id) && uses.Producer(id) >= &sum;
    };
    if (std::any_of(op.inputs.begin() + 1, op.inputs.end(), is_later)) continue;
    if (!accepts(graph, *fused)) continue;
    sum = *fused;
    op.output = kNoValue;
  }
  RemoveOps(graph, [](const Op& op) { return op.output == kNoValue; });
  RemoveUnusedOps(graph);
}

void FuseChains(Graph& graph, const FusionTest& accepts) {
  const Uses uses(graph);
  for (Op& op : graph.ops) {
    if (!IsChainable(graph, op)) continue;
    for (const ValueId id : op.inputs) {
      const Op* first = uses.Producer(id);
      if (!first || (first->kind != OpKind::kChain && !IsChainable(graph, *first))) continue;
      // A result that is broadcast would be computed many times.
      if (graph.ShapeOf(id) != graph.ShapeOf(op.output)) continue;
      if (uses.ReadsOf(id) != std::count(op.inputs.begin(), op.inputs.end(), id)) continue;
      Op chain = Chained(*first, op);
      if (!accepts(graph, chain)) continue;
      op = std::move(chain);
      break;
    }
  }
  RemoveUnusedOps(graph);
}

}  // namespace epforge
