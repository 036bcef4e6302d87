// Finds attention as exporters spell it out. Each part in brackets is optional:
//
//   scores  = MatMul([scaled] queries, [scaled] keys) [scaled]
//   scores  = [scores + bias]... [Where(mask, scores, fill)] [scores + bias]...
//   weights = Softmax(scores) [Where(IsNaN(weights), 0, weights)]
//   result  = MatMul(weights, values)
//
// It looks through the transposition of the keys, and through repeats of their heads and the
// values'.

#include "ops/attention.h"

#include <cmath>
#include <map>
#include <utility>

#include "ops/emitter.h"
#include "passes/decompose.h"
#include "passes/specialize.h"
#include "passes/uses.h"

namespace epforge {
namespace {

// Each step may be tried on either side, so a long chain of sums must not be followed.
constexpr size_t kMaxBiases = 3;

Shape BatchOf(const Shape& shape) { return Shape(shape.begin(), shape.end() - 2); }

struct Match {
  Attending form;
  // Queries, keys and values.
  std::vector<ValueId> factors;
  // The last to be added comes first.
  std::vector<ValueId> biases;
  ValueId mask = kNoValue;
};

class Matcher {
 public:
  explicit Matcher(const Graph& graph) : graph_(graph), uses_(graph) {}

  std::optional<Match> Find(const Op& mixing) const {
    if (mixing.kind != OpKind::kMatMul || mixing.quantized || mixing.inputs.size() > 2) return {};
    const Shape& shape = graph_.ShapeOf(mixing.inputs[0]);
    Match match;
    const Op* softmax = Softmax(mixing.inputs[0], match.form);
    if (!softmax || shape.size() < 3) return {};
    const Shape& rows = graph_.ShapeOf(softmax->output);
    if (softmax->As<Axis>().axis != static_cast<int64_t>(rows.size()) - 1) return {};
    if (rows.back() != shape.back()) return {};

    std::optional<Match> found = Masked(Unviewed(softmax->inputs[0]), shape, match);
    if (!found) return {};
    found->factors.push_back(mixing.inputs[1]);
    const auto fits = [&](ValueId id) {
      return graph_.RankOf(id) == shape.size() && graph_.CountOf(id) > 0 &&
             BatchOf(graph_.ShapeOf(id)) == BatchOf(shape);
    };
    if (!std::all_of(found->factors.begin(), found->factors.end(), fits)) return {};
    FindSources(*found);
    return found;
  }

 private:
  // The earliest value with the same matrices in the same order.
  ValueId Unshaped(ValueId id) const {
    for (const Op* op; (op = uses_.Producer(id)) && !op->quantized; id = op->inputs[0]) {
      const bool is_view = op->kind == OpKind::kReshape || op->kind == OpKind::kExpand;
      if (!is_view || !HasSameMatrices(*op) ||
          graph_.CountOf(op->inputs[0]) != graph_.CountOf(id)) {
        break;
      }
    }
    return id;
  }

  bool HasSameMatrices(const Op& op) const {
    const Shape& from = graph_.ShapeOf(op.inputs[0]);
    return from.size() >= 2 &&
           std::equal(from.end() - 2, from.end(), graph_.ShapeOf(op.output).end() - 2);
  }

  // What `id` repeats each matrix of, or else itself.
  ValueId Unrepeated(ValueId id) const {
    const Op* copies = uses_.Producer(Unshaped(id), OpKind::kExpand);
    if (!copies || graph_.RankOf(copies->output) < 3) return id;
    Shape single = graph_.ShapeOf(copies->output);
    single.end()[-3] = 1;
    return graph_.ShapeOf(copies->inputs[0]) == single ? copies->inputs[0] : id;
  }

  void FindSources(Match& match) const {
    ValueId& keys = match.factors[1];
    ValueId& values = match.factors[2];
    const Op* turning = uses_.Producer(Unshaped(keys), OpKind::kTranspose);
    if (!turning || turning->quantized) return;
    Shape order = turning->As<Axes>().axes;
    std::swap(order.end()[-2], order.back());
    if (!std::is_sorted(order.begin(), order.end())) return;
    match.form.keys_are_rows = true;
    keys = Unscaled(turning->inputs[0], match.form.scale);
    const auto matrices = [&](ValueId id) { return ElementCount(BatchOf(graph_.ShapeOf(id))); };
    if (matrices(Unrepeated(keys)) != matrices(Unrepeated(values))) return;
    keys = Unrepeated(keys);
    values = Unrepeated(values);
  }

  const Op* Step(ValueId id, OpKind kind, int reads = 1) const {
    const Op* op = uses_.ReadsOf(id) == reads ? uses_.Producer(id, kind) : nullptr;
    return op && !op->quantized ? op : nullptr;
  }

  // Before opset 13, Softmax works on a view of its input as a matrix.
  ValueId Unviewed(ValueId id, int reads = 1) const {
    const Op* view = Step(id, OpKind::kReshape, reads);
    return view ? view->inputs[0] : id;
  }

  const Op* Softmax(ValueId weights, Attending& form) const {
    const Op* guard = Step(weights, OpKind::kWhere);
    if (!guard) return Step(Unviewed(weights), OpKind::kSoftmax);
    const ValueId raw = guard->inputs[2];
    const Op* is_nan = Step(guard->inputs[0], OpKind::kNot);
    const Op* is_number = is_nan ? Step(is_nan->inputs[0], OpKind::kEqual) : nullptr;
    if (!is_number || is_number->inputs != std::vector{raw, raw} ||
        graph_.ScalarOf(guard->inputs[1]) != 0) {
      return nullptr;
    }
    form.zeroes_nan = true;
    const ValueId unviewed = Unviewed(raw, 3);
    return Step(unviewed, OpKind::kSoftmax, unviewed == raw ? 3 : 1);
  }

  // Follows the scores back through their masks. `match` has those that come after.
  std::optional<Match> Masked(ValueId scores, const Shape& shape, const Match& match) const {
    if (graph_.ShapeOf(scores) != shape) return {};
    const Op* sum = Step(scores, OpKind::kAdd);
    const Op* choice = Step(scores, OpKind::kWhere);
    if (!sum && !choice) return Scored(scores, shape, match);
    for (size_t side = 0; side < 2; ++side) {
      Match next = match;
      if (sum) {
        if (match.form.adds_last || match.biases.size() == kMaxBiases) return {};
        next.biases.push_back(sum->inputs[1 - side]);
      } else {
        const std::optional<Number> fill = FillOf(choice->inputs[2 - side]);
        if (!fill || match.mask != kNoValue) continue;
        next.mask = choice->inputs[0];
        next.form.hides_where_true = side == 1;
        next.form.fill = *fill;
        next.form.adds_last = !match.biases.empty();
      }
      const ValueId earlier = sum ? sum->inputs[side] : choice->inputs[1 + side];
      if (std::optional<Match> found = Masked(earlier, shape, next)) return found;
    }
    return {};
  }

  std::optional<Number> FillOf(ValueId id) const {
    const Op* expansion = uses_.Producer(id, OpKind::kExpand);
    return graph_.ScalarOf(expansion ? expansion->inputs[0] : id);
  }

  std::optional<Match> Scored(ValueId scores, const Shape& shape, Match match) const {
    const Op* product = Step(Unscaled(scores, match.form.scale), OpKind::kMatMul);
    if (!product || product->inputs.size() > 2 || graph_.ShapeOf(product->output) != shape)
      return {};
    for (ValueId id : product->inputs) match.factors.push_back(Unscaled(id, match.form.scale));
    return match;
  }

  // What `id` is a multiple of, or else itself. The factor goes into `scale`.
  ValueId Unscaled(ValueId id, float& scale) const {
    const Op* quotient = Step(id, OpKind::kDiv);
    const Op* scaling = quotient ? quotient : Step(id, OpKind::kMul);
    if (!scaling) return id;
    const size_t side = !quotient && graph_.ScalarOf(scaling->inputs[0]) ? 0 : 1;
    const Number factor = graph_.ScalarOf(scaling->inputs[side]).value_or(0);
    const float joined = quotient && factor != 0 ? scale / factor : scale * factor;
    const ValueId operand = scaling->inputs[1 - side];
    if (!std::isnormal(joined) || graph_.ShapeOf(operand) != graph_.ShapeOf(id)) return id;
    scale = joined;
    return operand;
  }

  const Graph& graph_;
  const Uses uses_;
};

}  // namespace

void FuseAttention(Graph& graph, const Backend& backend) {
  std::map<ValueId, Match> matches;
  const Matcher matcher(graph);
  for (const Op& op : graph.ops) {
    if (std::optional<Match> match = matcher.Find(op)) matches.emplace(op.output, *match);
  }
  if (matches.empty()) return;
  for (Op& op : std::exchange(graph.ops, {})) {
    if (const auto found = matches.find(op.output); found != matches.end()) {
      auto& [form, inputs, biases, mask] = found->second;
      Emitter e(graph, graph.ops, op, /*knows_shapes=*/true);
      for (; biases.size() > 1; biases.pop_back()) {
        biases.end()[-2] = e.Add(biases.back(), biases.end()[-2]);
      }
      if ((form.has_bias = !biases.empty())) inputs.push_back(biases[0]);
      if ((form.has_mask = mask != kNoValue)) inputs.push_back(mask);
      Op fused = op;
      fused.Become(OpKind::kAttention, inputs, form);
      const AttentionSizes sizes(graph, fused);
      const bool gains_in_parts = sizes.heads > 1 || sizes.HasTooManyScores();
      if (gains_in_parts ? !ObjectionTo(graph, fused, backend) : backend.Accepts(graph, fused)) {
        Settle(graph, std::move(fused), backend);
        continue;
      }
    }
    graph.ops.push_back(std::move(op));
  }
}

}  // namespace epforge
