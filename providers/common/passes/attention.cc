#include <cmath>

#include "passes/specialize.h"
#include "passes/uses.h"

namespace epforge {
namespace {

Shape BatchOf(const Shape& shape) { return Shape(shape.begin(), shape.end() - 2); }

class Matcher {
 public:
  explicit Matcher(const Graph& graph) : graph_(graph), uses_(graph) {}

  // MatMul(Softmax(MatMul(queries, keys) [* or / scale] [+ mask]), values)
  std::optional<Op> Match(const Op& mixing) const {
    if (mixing.kind != OpKind::kMatMul || mixing.quantized) return {};
    const Shape& shape = graph_.ShapeOf(mixing.inputs[0]);
    const Op* softmax = Step(Unviewed(mixing.inputs[0]), OpKind::kSoftmax);
    if (!softmax || shape.size() < 3) return {};
    const Shape& rows = graph_.ShapeOf(softmax->output);
    if (softmax->As<Axis>().axis != static_cast<int64_t>(rows.size()) - 1) return {};
    if (rows.back() != shape.back()) return {};
    const ValueId scores = Unviewed(softmax->inputs[0]);
    if (graph_.ShapeOf(scores) != shape) return {};

    const Op* sum = Step(scores, OpKind::kAdd);
    for (size_t side = 0; side < (sum ? 2 : 1); ++side) {
      float scale = 1;
      const Op* scoring = Scoring(sum ? sum->inputs[side] : scores, scale);
      if (!scoring || graph_.ShapeOf(scoring->output) != shape) continue;
      std::vector<ValueId> inputs{scoring->inputs[0], scoring->inputs[1], mixing.inputs[1]};
      const auto fits = [&](ValueId id) {
        return graph_.RankOf(id) == shape.size() && graph_.CountOf(id) > 0 &&
               BatchOf(graph_.ShapeOf(id)) == BatchOf(shape);
      };
      if (!std::all_of(inputs.begin(), inputs.end(), fits)) continue;
      if (sum) inputs.push_back(sum->inputs[1 - side]);
      if (sum && WithRank(graph_.ShapeOf(inputs[3]), shape.size()).back() != shape.back()) continue;
      Op fused = mixing;
      fused.Become(OpKind::kAttention, inputs, Coefficients{1, scale});
      return fused;
    }
    return {};
  }

 private:
  const Op* Step(ValueId id, OpKind kind) const {
    const Op* op = uses_.IsReadOnce(id) ? uses_.Producer(id, kind) : nullptr;
    return op && !op->quantized ? op : nullptr;
  }

  // Before opset 13, Softmax works on a view of its input as a matrix.
  ValueId Unviewed(ValueId id) const {
    const Op* view = Step(id, OpKind::kReshape);
    return view ? view->inputs[0] : id;
  }

  // The product of which `id` is a multiple.
  const Op* Scoring(ValueId id, float& scale) const {
    const Op* quotient = Step(id, OpKind::kDiv);
    const Op* scaling = quotient ? quotient : Step(id, OpKind::kMul);
    if (!scaling) return Step(id, OpKind::kMatMul);
    const size_t side = !quotient && graph_.ScalarOf(scaling->inputs[0]) ? 0 : 1;
    const Number factor = graph_.ScalarOf(scaling->inputs[side]).value_or(0);
    scale = quotient && factor != 0 ? 1 / factor : factor;
    return std::isnormal(scale) ? Step(scaling->inputs[1 - side], OpKind::kMatMul) : nullptr;
  }

  const Graph& graph_;
  const Uses uses_;
};

}  // namespace

void FuseAttention(Graph& graph, const Backend& backend) {
  const Matcher matcher(graph);
  for (Op& op : graph.ops) {
    std::optional<Op> fused = matcher.Match(op);
    if (fused && backend.Accepts(graph, *fused)) op = std::move(*fused);
  }
}

}  // namespace epforge
