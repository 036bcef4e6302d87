#include "passes/projections.h"

#include <map>
#include <utility>

#include "graph/text.h"
#include "graph/view.h"
#include "ops/shaped.h"
#include "passes/uses.h"

namespace epforge {
namespace {

constexpr int64_t kProjections = 3;

// The axis of a product's weight that has its columns.
int64_t ColumnAxis(const Op& op) {
  return op.kind == OpKind::kGemm && op.As<GemmForm>().transpose_b ? 0 : 1;
}

class ProjectionFinder {
 public:
  explicit ProjectionFinder(const Graph& graph)
      : graph_(graph), uses_(graph), readers_(graph.values.size()) {
    for (const Op& op : graph.ops) {
      if (Is(op, kMeasures)) continue;
      for (ValueId id : op.inputs) readers_[id] = &op;
    }
  }

  // By the output of each product that can be joined: all three, in the order in which they run.
  std::map<ValueId, std::vector<Op>> Find() const {
    std::map<std::string, std::vector<Op>> alike;
    for (const Op& op : graph_.ops) {
      if (!HasOwnWeights(op) || !FeedsAttention(op.output)) continue;
      const Shape& weight = graph_.ShapeOf(op.inputs[1]);
      alike[Text(op.inputs[0], Name(op.kind), Print(op.attributes), weight)].push_back(op);
    }
    std::map<ValueId, std::vector<Op>> found;
    for (const auto& [key, products] : alike) {
      if (products.size() != kProjections) continue;
      for (const Op& product : products) found[product.output] = products;
    }
    return found;
  }

 private:
  // A weight that something else reads too would be held twice.
  bool HasOwnWeights(const Op& op) const {
    if ((op.kind != OpKind::kMatMul && op.kind != OpKind::kGemm) || op.on_host || op.quantized) {
      return false;
    }
    const ValueId weight = op.inputs[1];
    if (!graph_.ContentOf(weight) || graph_.RankOf(weight) != 2 || graph_.CountOf(weight) == 0 ||
        graph_.values[weight].has_several_readers) {
      return false;
    }
    if (op.inputs.size() == 2) return true;
    const Shape columns{graph_.ShapeOf(weight)[ColumnAxis(op)]};
    return graph_.ContentOf(op.inputs[2]) && graph_.ShapeOf(op.inputs[2]) == columns;
  }

  // Anywhere else the Slices would cost more than joining saves.
  bool FeedsAttention(ValueId id) const {
    bool is_transposed = false;
    for (; uses_.IsReadOnce(id) && readers_[id]; id = readers_[id]->output) {
      const OpKind kind = readers_[id]->kind;
      if (kind == OpKind::kMatMul || kind == OpKind::kAttention) return is_transposed;
      is_transposed = is_transposed || kind == OpKind::kTranspose;
      const bool scales = is_transposed && (kind == OpKind::kMul || kind == OpKind::kDiv);
      if (!scales && kind != OpKind::kReshape && kind != OpKind::kTranspose) break;
    }
    return false;
  }

  const Graph& graph_;
  const Uses uses_;
  // Any one of each value's readers.
  std::vector<const Op*> readers_;
};

ValueId JoinConstants(Graph& graph, Emitter& e, const Emitter::Values& parts, int64_t axis) {
  Shape shape = graph.ShapeOf(parts[0]);
  shape[axis] *= kProjections;
  const ValueId joined = e.Emit(OpKind::kConcat, parts, Axis{axis});
  e.Declare(joined, shape);
  graph.values[joined].constant = true;
  return joined;
}

void Join(Graph& graph, const std::vector<Op>& products) {
  const Op& first = products[0];
  Emitter e(graph, graph.ops, first, /*knows_shapes=*/false);
  const Shape columns{graph.ShapeOf(first.inputs[1])[ColumnAxis(first)]};
  Emitter::Values weights;
  Emitter::Values biases;
  bool has_bias = false;
  for (const Op& product : products) {
    weights.push_back(product.inputs[1]);
    has_bias = has_bias || product.inputs.size() > 2;
    biases.push_back(product.inputs.size() > 2
                         ? product.inputs[2]
                         : e.Constant(HostTensor(graph.TypeOf(first.output), columns)));
  }
  Emitter::Values inputs{first.inputs[0], JoinConstants(graph, e, weights, ColumnAxis(first))};
  if (has_bias) inputs.push_back(JoinConstants(graph, e, biases, 0));
  const ValueId all = e.Emit(first.kind, inputs, first.attributes);
  for (int64_t i = 0; i < kProjections; ++i) {
    e.Assign(e.Emit(OpKind::kSlice, {all}, Part{-1, i, kProjections}), products[i].output);
  }
}

// One third of the rows of `whole`, as [batch, heads, count, width].
struct Heads {
  ValueId whole;
  int64_t third;
  Shape shape;
};

// Which third of its input's last axis a Slice takes, with all of the other axes.
std::optional<int64_t> ThirdOf(const Graph& graph, const Op& slice) {
  Shape shape = graph.ShapeOf(slice.output);
  const int64_t width = shape.back();
  shape.back() *= kProjections;
  const SliceRange& range = slice.As<SliceRange>();
  if (shape != graph.ShapeOf(slice.inputs[0]) || range.steps.back() != 1) return {};
  if (range.starts.back() % width != 0) return {};
  return range.starts.back() / width;
}

std::optional<Heads> FindHeads(const Graph& graph, const Uses& uses, ValueId id, bool is_turned) {
  std::vector<const Op*> steps;
  const Op* source = nullptr;
  for (; !source; id = steps.back()->inputs[0]) {
    const Op* op = uses.IsReadOnce(id) ? uses.Producer(id) : nullptr;
    if (!op || op->quantized) return {};
    if (op->kind == OpKind::kSlice) source = op;
    if (!source && op->kind != OpKind::kReshape && op->kind != OpKind::kTranspose) return {};
    steps.push_back(op);
  }
  const std::optional<int64_t> third = ThirdOf(graph, *source);
  if (!third) return {};

  // Where the elements lie in the Slice's result.
  View view = View::Whole(graph.ShapeOf(source->output));
  const int64_t row = view.shape.back();
  bool is_transposed = false;
  for (auto step = steps.rbegin() + 1; step != steps.rend(); ++step) {
    const Shape& shape = graph.ShapeOf((*step)->output);
    if ((*step)->kind == OpKind::kTranspose) {
      const Shape& order = (*step)->As<Axes>().axes;
      if (view.shape != graph.ShapeOf((*step)->inputs[0])) return {};
      view = {shape, Permuted(view.strides, order)};
      is_transposed = true;
    } else if (!is_transposed) {
      view = View::Whole(shape);
    }
  }
  // Later views may only have joined the batch and the heads.
  const Shape& given = graph.ShapeOf(steps[0]->output);
  if (view.shape.size() != 4 || Between(view.shape, 2) != Between(given, given.size() - 2))
    return {};
  if (is_turned) view = {Permuted(view.shape, {0, 1, 3, 2}), Permuted(view.strides, {0, 1, 3, 2})};
  const Shape strides{view.shape[2] * row, view.shape[3], row, 1};
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] != strides[axis]) return {};
  }
  if (view.shape[1] * view.shape[3] != row) return {};
  return Heads{source->inputs[0], *third, view.shape};
}

std::vector<Heads> FindAllHeads(const Graph& graph, const Uses& uses, const Op& attention) {
  std::vector<Heads> all;
  for (int64_t i = 0; i < kProjections; ++i) {
    const bool is_turned = i == 1 && !attention.As<Attending>().keys_are_rows;
    const std::optional<Heads> heads = FindHeads(graph, uses, attention.inputs[i], is_turned);
    if (!heads || (i > 0 && (heads->whole != all[0].whole || heads->shape != all[0].shape))) {
      return {};
    }
    all.push_back(*heads);
  }
  return all;
}

// By the output of each Attention whose heads come from the thirds of one tensor.
std::map<ValueId, std::vector<Heads>> FindStackable(const Graph& graph) {
  std::map<ValueId, std::vector<Heads>> found;
  const Uses uses(graph);
  for (const Op& op : graph.ops) {
    if (op.kind != OpKind::kAttention) continue;
    std::vector<Heads> heads = FindAllHeads(graph, uses, op);
    if (!heads.empty()) found[op.output] = std::move(heads);
  }
  return found;
}

ValueId AsThirds(Emitter& e, const Heads& heads) {
  const Shape& shape = heads.shape;
  return Viewed(e, heads.whole, {shape[0], shape[2], kProjections, shape[1], shape[3]});
}

void ReadFrom(ValueId stack, const std::vector<Heads>& heads, Op& attention) {
  Attending& form = attention.As<Attending>();
  form.keys_are_rows = true;
  for (int64_t i = 0; i < kProjections; ++i) {
    attention.inputs[i] = stack;
    form.layers.push_back(heads[i].third);
  }
}

// Emits all that stands for `attention`. False if the backend cannot run that.
bool Interleave(Graph& graph, Op attention, const std::vector<Heads>& heads,
                const FusionTest& accepts) {
  Emitter e(graph, graph.ops, attention, /*knows_shapes=*/true);
  const Shape& shape = heads[0].shape;
  const Shape result = ExtentsOf(e, attention.output);
  const bool has_joined_heads = result.size() == 3;
  if (!has_joined_heads && result != shape) return false;
  for (size_t i = kProjections; has_joined_heads && i < attention.inputs.size(); ++i) {
    const Shape mask = WithRank(ExtentsOf(e, attention.inputs[i]), 3);
    if (mask[0] == 1) continue;
    attention.inputs[i] = Viewed(e, attention.inputs[i], {shape[0], shape[1], mask[1], mask[2]});
  }
  ReadFrom(AsThirds(e, heads[0]), heads, attention);
  attention.As<Attending>().interleaved = true;
  const ValueId rows = e.Emit(OpKind::kAttention, attention.inputs, attention.attributes);
  graph.ops.back().last_node = attention.last_node;
  if (!accepts(graph, graph.ops.back())) return false;
  e.Assign(Viewed(e, Transposed(e, rows, {0, 2, 1, 3}), result), attention.output);
  return true;
}

}  // namespace

void JoinProjections(Graph& graph, const FusionTest& accepts) {
  // A reduced build may have left it out.
  if (!Define(OpKind::kConcat).evaluate) return;
  std::map<ValueId, std::vector<Op>> found = ProjectionFinder(graph).Find();
  for (Op& op : std::exchange(graph.ops, {})) {
    const auto entry = found.find(op.output);
    if (entry == found.end()) {
      graph.ops.push_back(std::move(op));
      continue;
    }
    const std::vector<Op> products = entry->second;
    if (products[0].output != op.output) continue;
    const size_t first = graph.ops.size();
    Join(graph, products);
    const auto can_run = [&](const Op& part) {
      return part.kind == OpKind::kConcat || accepts(graph, part);
    };
    if (std::all_of(graph.ops.begin() + first, graph.ops.end(), can_run)) continue;
    graph.ops.resize(first);
    graph.ops.insert(graph.ops.end(), products.begin(), products.end());
  }
}

void StackHeads(Graph& graph) {
  const std::map<ValueId, std::vector<Heads>> found = FindStackable(graph);
  if (found.empty()) return;
  for (Op& op : std::exchange(graph.ops, {})) {
    if (const auto entry = found.find(op.output); entry != found.end()) {
      Emitter e(graph, graph.ops, op, /*knows_shapes=*/true);
      const ValueId heads = Transposed(e, AsThirds(e, entry->second[0]), {2, 0, 3, 1, 4});
      ReadFrom(Viewed(e, heads, Joined({kProjections}, ExtentsOf(e, op.inputs[0]))), entry->second,
               op);
    }
    graph.ops.push_back(std::move(op));
  }
  RemoveUnusedOps(graph);
}

void InterleaveHeads(Graph& graph, const FusionTest& accepts) {
  const std::map<ValueId, std::vector<Heads>> found = FindStackable(graph);
  if (found.empty()) return;
  for (Op& op : std::exchange(graph.ops, {})) {
    const size_t first = graph.ops.size();
    const auto entry = found.find(op.output);
    if (entry != found.end() && Interleave(graph, op, entry->second, accepts)) continue;
    graph.ops.resize(first);
    graph.ops.push_back(std::move(op));
  }
  RemoveUnusedOps(graph);
}

}  // namespace epforge
