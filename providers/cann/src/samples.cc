#include "samples.h"

#include <algorithm>

#include "ops/definition.h"
#include "passes/specialize.h"

namespace epforge::cann {
namespace {

constexpr int64_t kTypicalSize = 48;
constexpr int64_t kWidth = 64;
constexpr int64_t kCacheRows = 512;

bool HasShapes(const Graph& graph, const std::vector<ValueId>& ids) {
  return std::all_of(ids.begin(), ids.end(), [&](ValueId id) {
    return graph.values[id].shape && IsStatic(graph.ShapeOf(id));
  });
}

// Gives an unknown extent that of another input on the same axis from the end.
void ShareExtents(Graph& graph, const Op& op) {
  for (ValueId to : op.inputs) {
    for (ValueId from : op.inputs) {
      Shape& shape = *graph.values[to].shape;
      const Shape& other = graph.ShapeOf(from);
      for (size_t back = 1; back <= std::min(shape.size(), other.size()); ++back) {
        int64_t& extent = shape.end()[-back];
        if (extent == kUnknownExtent && other.end()[-back] > 1) extent = other.end()[-back];
      }
    }
  }
}

// Keeps the attributes and the known extents, and makes up the others.
void Guess(Graph& graph, Op& op) {
  const Window* window = std::get_if<Window>(&op.attributes);
  for (ValueId id : op.inputs) {
    std::optional<Shape>& shape = graph.values[id].shape;
    if (shape) continue;
    // Other attributes may be for a certain rank.
    if (!window && !Is(op, kHasWeights)) Fail("its rank is not known");
    shape = Shape(window ? window->kernel.size() + 2 : 2, kUnknownExtent);
  }
  Shape& first = *graph.values[op.inputs[0]].shape;
  if (op.kind == OpKind::kPad && op.As<Padding>().begin.size() != first.size()) {
    Fail("it only outlines a padding");
  }
  if (op.kind == OpKind::kConcat) ShareExtents(graph, op);
  if (window && first.size() == window->kernel.size() + 2) {
    if (Is(op, kHasWeights) && first[1] == kUnknownExtent) {
      const Shape& weight = graph.ShapeOf(op.inputs[1]);
      first[1] = op.kind == OpKind::kConv ? weight.at(1) * window->groups : weight.at(0);
    }
    for (size_t axis = 0; axis < window->kernel.size(); ++axis) {
      const int64_t spare = axis + 2 < window->kernel.size() ? 0 : kTypicalSize - 1;
      if (first[axis + 2] == kUnknownExtent) first[axis + 2] = window->Span(axis) + spare;
    }
  } else if (op.kind == OpKind::kMatMul && !first.empty() && first.back() == kUnknownExtent) {
    const Shape& right = graph.ShapeOf(op.inputs[1]);
    if (right.size() >= 2) first.back() = right.end()[-2];
  }
  for (ValueId id : op.inputs) {
    Shape& shape = *graph.values[id].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const bool is_large = !window && axis + 2 >= shape.size();
      if (shape[axis] < 0) shape[axis] = is_large ? kTypicalSize : 1;
    }
  }
  InferShapes(graph, op);
}

// The last of `inputs` serves any further ones.
struct Setting {
  std::vector<Shape> inputs;
  Shape output;
};

Setting WindowSetting(Window& window, int64_t size) {
  const size_t axes = window.kernel.size();
  window = {};
  Shape image{1, kWidth};
  Shape weight{kWidth, kWidth};
  for (size_t axis = 0; axis < axes; ++axis) {
    for (Shape* list : {&window.kernel, &weight}) list->push_back(3);
    for (Shape* list : {&window.strides, &window.dilations, &window.pads_begin, &window.pads_end}) {
      list->push_back(1);
    }
    window.output_padding.push_back(0);
    image.push_back(axis + 1 == axes ? size + 2 : 3);
  }
  return {{image, weight, {kWidth}}, image};
}

// Gives `op` common attributes, in their complete form, and returns shapes that go with them.
Setting UsualSetting(Op& op, int64_t size) {
  const Shape rows{size, kWidth};
  const Shape column{size, 1};
  const Shape square{kWidth, kWidth};
  const Shape heads{1, 2, size, kWidth};
  const Shape cache{1, 2, kCacheRows, kWidth};
  const auto with = [&](Attributes attributes, Setting setting) {
    op.attributes = std::move(attributes);
    return setting;
  };
  if (auto* window = std::get_if<Window>(&op.attributes)) return WindowSetting(*window, size);
  switch (op.kind) {
    case OpKind::kGemm:
    case OpKind::kMatMul:
    case OpKind::kByteMatMul:
      if (auto* form = std::get_if<GemmForm>(&op.attributes)) form->transpose_a = false;
      return {{rows, square, {kWidth}}, rows};
    case OpKind::kBlockMatMul: {
      const Blocks& form = op.As<Blocks>();
      const int64_t blocks = kWidth * form.PerRow();
      return {{{size, form.depth}, {blocks * form.size * form.bits / 8}, {blocks}}, rows};
    }
    case OpKind::kAttention:
      return {{heads, {1, 2, kWidth, kWidth}, {1, 2, kWidth, kWidth}, heads}, heads};
    case OpKind::kCausalAttention:
      op.As<Causality>().scale = 0.125f;
      return {{heads, cache, cache, {1, 2}}, heads};
    case OpKind::kAppend:
      return {{cache, heads, {1, 2}}, cache};
    case OpKind::kRotary:
      return with(Rotating{op.As<Rotating>().interleaved}, {{heads, {1, 1, size, kWidth}}, heads});
    case OpKind::kBatchNorm:
    case OpKind::kLayerNorm:
      op.As<Normalization>().axis = 1;
      return {{rows, {kWidth}}, rows};
    case OpKind::kRmsNorm:
      op.As<Normalization>().axis = 1;
      return {{rows, {kWidth}, rows}, rows};
    case OpKind::kSoftmax:
    case OpKind::kLogSoftmax:
      return with(Axis{1}, {{rows}, rows});
    case OpKind::kArgMax:
    case OpKind::kArgMin:
      return with(Axis{1}, {{rows}, column});
    case OpKind::kReduceMax:
    case OpKind::kReduceMean:
    case OpKind::kReduceMin:
    case OpKind::kReduceProd:
    case OpKind::kReduceSum:
      return with(Axes{{1}}, {{rows}, column});
    case OpKind::kArgSort:
      op.As<Ranking>().count = 1;
      return {{rows}, column};
    case OpKind::kCumSum:
      op.As<Scanning>().axis = 1;
      return {{rows}, rows};
    case OpKind::kConcat:
      return with(Axis{1}, {{rows}, {size, kWidth * static_cast<int64_t>(op.inputs.size())}});
    case OpKind::kGather:
      return with(Axis{0}, {{square, {size}}, rows});
    case OpKind::kScatter:
      return {{square, {size}, rows}, square};
    case OpKind::kFlip:
      return with(Axes{{1}}, {{rows}, rows});
    case OpKind::kTranspose:
      return with(Axes{{1, 0}}, {{rows}, {kWidth, size}});
    case OpKind::kSlice:
      return with(SliceRange{{0, 1}, {1, 2}}, {{rows}, {size, kWidth / 2}});
    case OpKind::kPad:
      return with(Padding{{0, 1}, {0, 1}}, {{rows}, {size, kWidth + 2}});
    case OpKind::kExpand:
      return {{column}, rows};
    default:
      if (!Is(op, kElementwise)) Fail("there is no usual setting for ", Name(op.kind));
      return {{rows}, rows};
  }
}

void MakeUsual(Graph& graph, Op& op, int64_t size) {
  const Setting setting = UsualSetting(op, size);
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    Value& value = graph.values[op.inputs[i]];
    if (value.host && Is(op, kElementwise)) continue;
    value.shape = setting.inputs[std::min(i, setting.inputs.size() - 1)];
    value.host = nullptr;
  }
  for (ValueId id : op.Outputs()) graph.values[id].shape = setting.output;
  op.parameters.clear();
}

// False if the guess does not fit the operation, or leaves its kernel nothing to do.
bool TryGuess(Graph& graph) try {
  Op& op = graph.ops[0];
  const auto is_empty = [&](ValueId id) { return graph.CountOf(id) == 0; };
  const bool is_exact = HasShapes(graph, op.inputs);
  // A plan has used up an Append's parameters.
  const bool is_planned = op.kind == OpKind::kAppend && op.parameters.empty();
  if (!is_planned) Guess(graph, op);
  if (is_empty(op.output) || std::any_of(op.inputs.begin(), op.inputs.end(), is_empty))
    return false;
  Simplify(graph);
  return is_exact || !Is(graph.ops.back(), kAliases);
} catch (const std::exception&) {
  return false;
}

Graph Alone(const Graph& graph, const Op& op) {
  Graph alone;
  Op& copy = alone.ops.emplace_back(op);
  copy.node.clear();
  copy.small = copy.on_host = false;
  copy.packed = {};
  const auto add = [&](ValueId& id, bool keeps_content) {
    if (id == kNoValue) return;
    const Value& value = graph.values[id];
    const bool shows = value.host && (keeps_content || value.host->count() == 1);
    id = alone.AddValue({value.type, value.shape, shows, shows ? value.host : nullptr});
  };
  for (ValueId& id : copy.inputs) add(id, false);
  for (ValueId& id : copy.parameters) add(id, true);
  for (size_t i = 0; i < op.OutputCount(); ++i) add(copy.Output(i), false);
  alone.outputs = copy.Outputs();
  return alone;
}

}  // namespace

bool Multiplies(const Op& op) {
  return Is(op, kHasWeights) || KindSet{OpKind::kAttention, OpKind::kCausalAttention}.Has(op.kind);
}

Operation ProductOf(int64_t rows, int64_t side) {
  Graph graph;
  const auto add = [&](Shape shape) { return graph.AddValue(DataType::kFloat, std::move(shape)); };
  Op& op = graph.ops.emplace_back();
  op.Become(OpKind::kGemm, {add({rows, side}), add({side, side}), add({side})},
            GemmForm{false, false, /*alpha=*/2});
  op.output = add({rows, side});
  return {std::move(graph)};
}

Graph Question(const Graph& graph, const Op& op) {
  Graph alone = Alone(graph, op);
  if (!Is(op, kElementwise) || HasShapes(graph, op.inputs)) return alone;
  // Their calls hardly depend on the shapes, so one question serves them all.
  MakeUsual(alone, alone.ops[0], kTypicalSize);
  return alone;
}

std::vector<Operation> SamplesOf(const Graph& question) {
  std::vector<Operation> samples;
  const auto add = [&](const Graph& graph) {
    for (const Op& op : graph.ops) {
      if (Is(op, kAliases)) continue;
      Operation& sample = samples.emplace_back(Operation{Alone(graph, op)});
      sample.reports_indices = Is(op, kHasIndices) && !graph.values[op.inputs[1]].host;
    }
  };
  const auto add_usual = [&](int64_t size) {
    Graph graph = question;
    MakeUsual(graph, graph.ops[0], size);
    add(graph);
  };
  const Op& op = question.ops[0];
  Graph guessed = question;
  const bool fits = TryGuess(guessed);
  fits ? add(guessed) : add_usual(kTypicalSize);
  const bool is_exact = fits && HasShapes(question, op.inputs);
  if (!is_exact && (Multiplies(op) || Is(op, kHasSpans))) add_usual(1);
  return samples;
}

}  // namespace epforge::cann
