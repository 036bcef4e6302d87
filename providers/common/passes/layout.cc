// An operation that changes layout writes a twin of its output, and a Transpose restores the
// original. Those Transposes that nothing reads go in the end.

#include "passes/layout.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "ops/emitter.h"
#include "passes/uses.h"

namespace epforge {
namespace {

Shape ChannelsLastOrder(size_t rank) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

// For each of the original's axes, its place in the twin.
Shape ChannelsFirstOrder(size_t rank) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

void MoveChannelsLast(Shape& entries) {
  entries = Permuted(entries, ChannelsLastOrder(entries.size()));
}

class Converter {
 public:
  explicit Converter(Graph& graph) : graph_(graph) {}

  void Add(Op op) {
    node_ = op.node;
    const ValueId output = op.output;
    if (op.kind == OpKind::kTranspose) {
      return Transpose(op.inputs[0], op.As<Axes>().axes, output);
    }
    if (op.kind == OpKind::kReshape) SkipViews(op);
    if (!Convert(op)) return graph_.ops.push_back(std::move(op));

    Shape shape = graph_.ShapeOf(output);
    const size_t rank = shape.size();
    MoveChannelsLast(shape);
    op.output = NewValue(output, shape);
    graph_.ops.push_back(op);
    twins_[output] = {op.output, true};
    Transpose(op.output, ChannelsFirstOrder(rank), output);
  }

 private:
  struct Twin {
    ValueId id;
    // Whether it is the twin that is computed, and the original that is a copy.
    bool is_native;
  };
  struct Transposition {
    ValueId source;
    Shape order;
  };

  bool IsNative(ValueId id, size_t rank) const {
    const auto twin = twins_.find(id);
    return twin != twins_.end() && twin->second.is_native && graph_.RankOf(id) == rank;
  }

  void Emit(OpKind kind, ValueId input, ValueId output, Attributes attributes = {}) {
    Op op;
    op.Become(kind, {input}, std::move(attributes));
    op.output = output;
    op.node = node_;
    if (Definition::Simplify* const simplify = Define(kind).simplify) {
      Emitter emitter(graph_, graph_.ops, op, /*knows_shapes=*/true);
      simplify(emitter, op);
    }
    graph_.ops.push_back(std::move(op));
  }

  // Two in a row become one, which for a model that is channels-last already is a view.
  void Transpose(ValueId input, Shape order, ValueId output) {
    if (const auto earlier = transpositions_.find(input); earlier != transpositions_.end()) {
      order = Permuted(earlier->second.order, order);
      input = earlier->second.source;
    }
    transpositions_[output] = {input, order};
    Emit(OpKind::kTranspose, input, output, Axes{order});
  }

  // Views that end in the shape that they began with hide no Transpose from the next.
  void SkipViews(const Op& view) {
    const auto earlier = viewed_.find(view.inputs[0]);
    const ValueId source = earlier == viewed_.end() ? view.inputs[0] : earlier->second;
    viewed_[view.output] = source;
    if (transpositions_.count(source) && graph_.ShapeOf(source) == graph_.ShapeOf(view.output)) {
      transpositions_.emplace(view.output, transpositions_[source]);
    }
  }

  // `id` as a channels-last tensor, after broadcasting has given it `rank` axes.
  ValueId TwinOf(ValueId id, size_t rank) {
    Shape shape = WithRank(graph_.ShapeOf(id), rank);
    if (graph_.RankOf(id) != rank) {
      const ValueId lower = std::exchange(id, NewValue(id, shape));
      Emit(OpKind::kReshape, lower, id);
    }
    if (const auto twin = twins_.find(id); twin != twins_.end()) return twin->second.id;
    MoveChannelsLast(shape);
    const ValueId twin = NewValue(id, shape);
    Transpose(id, ChannelsLastOrder(rank), twin);
    twins_[id] = {twin, false};
    return twin;
  }

  ValueId NewValue(ValueId like, const Shape& shape) {
    return graph_.AddValue(graph_.TypeOf(like), shape);
  }

  // Gives `op` channels-last inputs and attributes, or leaves it as it is.
  bool Convert(Op& op) {
    const Definition& definition = Define(op.kind);
    const Layout layout = definition.layout;
    if (layout == Layout::kFixed || op.OutputCount() > 1) return false;
    const size_t rank = graph_.ShapeOf(op.output).size();
    const bool moves_all = layout == Layout::kAllInputs || layout == Layout::kBroadcast;
    const auto moved = op.inputs.begin() + (moves_all ? op.inputs.size() : 1);
    const auto native = [&](ValueId id) { return IsNative(id, rank); };
    if (layout != Layout::kImage && std::none_of(op.inputs.begin(), moved, native)) return false;
    if (definition.reorder && !definition.reorder(graph_, op, ChannelsLastOrder(rank)))
      return false;

    for (auto id = op.inputs.begin(); id != moved; ++id) {
      if (layout != Layout::kBroadcast || graph_.CountOf(*id) != 1) *id = TwinOf(*id, rank);
    }
    if (op.epilogue.residual && !moves_all) op.inputs.back() = TwinOf(op.inputs.back(), rank);
    return true;
  }

  Graph& graph_;
  std::string node_;
  std::unordered_map<ValueId, Twin> twins_;
  std::unordered_map<ValueId, ValueId> viewed_;
  std::unordered_map<ValueId, Transposition> transpositions_;
};

}  // namespace

void ToChannelsLast(Graph& graph) {
  Converter converter(graph);
  for (Op& op : std::exchange(graph.ops, {})) converter.Add(std::move(op));
  RemoveUnusedOps(graph);
}

}  // namespace epforge
