#include <algorithm>
#include <map>
#include <utility>

#include "ops/definition.h"
#include "passes/decompose.h"

namespace epforge {
namespace {

class Widener {
 public:
  Widener(Graph& graph, const Backend& backend) : graph_(graph), backend_(backend) {}

  void Add(Op op) {
    if (Is(op, kMeasures) && computed_.count(op.inputs[0])) op.inputs[0] = computed_[op.inputs[0]];
    if (!NeedsFloat(op) || !AddInFloat(op)) graph_.ops.push_back(std::move(op));
  }

 private:
  // For a narrow value, its form in float.
  using Forms = std::map<ValueId, ValueId>;

  bool IsNarrow(ValueId id) const { return kNarrowFloats.Has(graph_.TypeOf(id)); }

  bool NeedsFloat(const Op& op) {
    const auto any_input = [&](const auto& test) {
      return std::any_of(op.inputs.begin(), op.inputs.end(), test);
    };
    if (!IsNarrow(op.output) && !any_input([&](ValueId id) { return IsNarrow(id); })) return false;
    // A matrix unit is much faster on narrow types, and a cache is used where it lies.
    const bool stays_narrow =
        Is(op, kHasWeights) || Is(op, kHasSpans) || op.kind == OpKind::kBlockMatMul;
    if (!stays_narrow && any_input([&](ValueId id) { return computed_.count(id); })) return true;
    return ObjectionTo(graph_, op, backend_) == Cause::kType;
  }

  ValueId NewFloat(ValueId like) {
    return graph_.AddValue(DataType::kFloat, graph_.values[like].shape);
  }

  void AddCast(const Op& origin, ValueId from, ValueId to) {
    Op& cast = graph_.ops.emplace_back();
    cast.Become(OpKind::kCast, {from});
    cast.output = to;
    cast.node = origin.node;
    // So that what was computed from shapes stays on the host.
    cast.small = true;
  }

  bool AddInFloat(const Op& op) {
    const size_t first = graph_.ops.size();
    Op wide = op;
    Forms casts;
    for (ValueId& id : wide.inputs) {
      if (!IsNarrow(id)) continue;
      const Forms& forms = computed_.count(id) ? computed_ : cast_.count(id) ? cast_ : casts;
      if (!forms.count(id)) AddCast(op, id, casts[id] = NewFloat(id));
      id = forms.at(id);
    }
    Forms results;
    for (size_t i = 0; i < op.OutputCount(); ++i) {
      if (IsNarrow(op.Output(i))) wide.Output(i) = results[op.Output(i)] = NewFloat(op.Output(i));
    }
    const bool is_cast = op.kind == OpKind::kCast;
    if (is_cast && graph_.TypeOf(wide.inputs[0]) == graph_.TypeOf(wide.output)) {
      wide.kind = OpKind::kReshape;
    }
    graph_.ops.push_back(std::move(wide));
    for (const auto& [narrow, result] : results) AddCast(op, result, narrow);
    if (!KeepIfAccepted(graph_, first, backend_)) return false;
    cast_.merge(casts);
    // The model's own Cast is there to round.
    if (!is_cast) computed_.merge(results);
    return true;
  }

  Graph& graph_;
  const Backend& backend_;
  // Those that were computed in float, and those that were cast to it.
  Forms computed_;
  Forms cast_;
};

}  // namespace

void Widen(Graph& graph, const Backend& backend) {
  Widener widener(graph, backend);
  for (Op& op : std::exchange(graph.ops, {})) widener.Add(std::move(op));
}

}  // namespace epforge
