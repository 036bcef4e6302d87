// Attention under masks, and attention to a cache.

#include "ops/attention.h"

#include <cmath>

#include "ops/cache.h"
#include "ops/registry.h"
#include "ops/shaped.h"

namespace epforge {
namespace {

// The products of one part. Heads that share keys make one matrix, so nothing is repeated.
class Products {
 public:
  Products(Emitter& e, ValueId queries, ValueId values)
      : e_(e), shape_(ExtentsOf(e, queries)), queries_(queries), values_(AsBatch(values)) {}

  // A small factor comes first and a large one last, so that the product overflows no sooner.
  ValueId Scores(ValueId keys, bool keys_are_rows, float scale) {
    const bool is_small = std::fabs(scale) < 1;
    const ValueId left = is_small ? e_.WithScalar(OpKind::kMul, queries_, scale) : queries_;
    keys = AsBatch(keys);
    const ValueId scores = Times(left, keys_are_rows ? Transposed(e_, keys, {0, 2, 1}) : keys);
    return is_small || scale == 1 ? scores : e_.WithScalar(OpKind::kMul, scores, scale);
  }

  ValueId Mixed(ValueId weights) { return Times(weights, values_); }

 private:
  ValueId AsBatch(ValueId matrices) {
    const Shape shape = ExtentsOf(e_, matrices);
    const size_t batch_axes = shape.size() - 2;
    return Viewed(e_, matrices,
                  Joined({ElementCount(shape, 0, batch_axes)}, Between(shape, batch_axes)));
  }

  ValueId Times(ValueId left, ValueId right) {
    const Shape factor = ExtentsOf(e_, right);
    const int64_t rows = e_.graph().CountOf(left) / factor[0] / factor[1];
    const ValueId grouped = Viewed(e_, left, {factor[0], rows, factor[1]});
    shape_.back() = factor[2];
    return Viewed(e_, e_.Emit(OpKind::kMatMul, {grouped, right}), shape_);
  }

  Emitter& e_;
  Shape shape_;
  const ValueId queries_;
  const ValueId values_;
};

bool IsStacked(const Op& op) {
  return op.kind == OpKind::kAttention && !op.As<Attending>().layers.empty();
}

bool IsInterleaved(const Op& op) { return IsStacked(op) && op.As<Attending>().interleaved; }

Shape InferAttention(const Graph& graph, Op& op) {
  Shape shape = graph.ShapeOf(op.inputs[0]);
  if (IsInterleaved(op)) return Permuted(shape, {0, 1, 3, 4});
  shape.back() = graph.ShapeOf(op.inputs[2]).back();
  return Between(shape, IsStacked(op));
}

ValueId SpelledOut(Emitter& e, const Op& op) {
  const Attending& form = op.As<Attending>();
  Products products(e, op.inputs[0], op.inputs[2]);
  ValueId scores = products.Scores(op.inputs[1], form.keys_are_rows, form.scale);
  if (form.has_bias && !form.adds_last) scores = e.Add(scores, op.inputs[3]);
  if (form.has_mask) {
    const ValueId fill = e.Like(scores, form.fill);
    scores = form.hides_where_true ? e.Where(op.inputs.back(), fill, scores)
                                   : e.Where(op.inputs.back(), scores, fill);
  }
  if (form.has_bias && form.adds_last) scores = e.Add(scores, op.inputs[3]);
  ValueId weights = e.Emit(OpKind::kSoftmax, {scores}, Axis{-1});
  if (form.zeroes_nan) {
    weights = e.Where(e.Emit(OpKind::kEqual, {weights, weights}), weights, e.Like(weights, 0));
  }
  return products.Mixed(weights);
}

void DecomposeAttention(Emitter& e, const Op& op) {
  const AttentionSizes sizes(e.graph(), op);
  if (!sizes.HasTooManyScores()) return void(e.Assign(SpelledOut(e, op), op.output));
  const int64_t step = std::max<int64_t>(kMaxScores / sizes.keys / (sizes.groups * sizes.heads), 1);
  Emitter::Values parts;
  for (int64_t first = 0; first < sizes.queries; first += step) {
    Emitter::Values inputs = op.inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Shape shape = ExtentsOf(e, inputs[i]);
      if (i == 1 || i == 2 || shape.size() < 2 || shape.end()[-2] == 1) continue;
      inputs[i] =
          Sliced(e, inputs[i], shape.size() - 2, first, std::min(step, sizes.queries - first));
    }
    parts.push_back(e.Emit(OpKind::kAttention, inputs, op.attributes));
  }
  e.Assign(e.Emit(OpKind::kConcat, parts, Axis{-2}), op.output);
}

Shape InferCausalAttention(const Graph& graph, Op& op) {
  const Shape& queries = graph.ShapeOf(op.inputs[0]);
  const Shape& keys = graph.ShapeOf(op.inputs[1]);
  if (keys != graph.ShapeOf(op.inputs[2]) || keys.at(0) != queries.at(0) ||
      keys.at(3) != queries.at(3) || keys[2] < queries[2]) {
    Fail("queries of the shape ", queries, " do not fit the caches ", keys, " and ",
         graph.ShapeOf(op.inputs[2]));
  }
  float& scale = op.As<Causality>().scale;
  if (scale == 0) scale = 1 / std::sqrt(static_cast<float>(queries[3]));
  return queries;
}

// Whether each of `count` queries, from the row `first` on, sees each key from the row 0 on.
ValueId Visible(Emitter& e, int64_t first, int64_t count, int64_t keys, int64_t window) {
  const auto counting = [&](int64_t start, Shape shape) {
    HostTensor numbers(DataType::kFloat, std::move(shape));
    for (int64_t i = 0; i < numbers.count(); ++i) numbers.Set(i, start + i);
    return e.Constant(std::move(numbers));
  };
  const ValueId places = counting(0, {keys});
  const ValueId is_past = e.Emit(OpKind::kGreaterOrEqual, {counting(first, {count, 1}), places});
  if (window == 0) return is_past;
  const ValueId oldest = counting(first + 1 - window, {count, 1});
  return e.Emit(OpKind::kAnd, {is_past, e.Emit(OpKind::kGreaterOrEqual, {places, oldest})});
}

// For `count` queries of one sequence, from its query `first` on. Each of them sees some key.
ValueId AttendCausally(Emitter& e, const Op& op, int64_t sequence, Span span, int64_t first,
                       int64_t count) {
  const Causality& form = op.As<Causality>();
  const auto rows = [&](size_t input, int64_t start, int64_t number) {
    Shape shape = ExtentsOf(e, op.inputs[input]);
    shape[0] = 1;
    shape[2] = number;
    const SliceRange range{{sequence, 0, start, 0}, {1, 1, 1, 1}};
    return e.Widened(e.EmitShaped(std::move(shape), OpKind::kSlice, {op.inputs[input]}, range));
  };
  const int64_t row = span.start + first;
  const int64_t oldest = form.window > 0 ? std::max<int64_t>(row + 1 - form.window, 0) : 0;
  const int64_t keys = std::min(row + count, span.end) - oldest;
  const ValueId queries = rows(0, first, count);
  Products products(e, queries, rows(2, oldest, keys));
  const float scale = form.cap > 0 ? form.scale / form.cap : form.scale;
  ValueId scores = products.Scores(rows(1, oldest, keys), /*keys_are_rows=*/true, scale);
  if (form.cap > 0) scores = e.WithScalar(OpKind::kMul, e.Emit(OpKind::kTanh, {scores}), form.cap);
  if (count > 1) {
    const ValueId is_seen = Visible(e, row - oldest, count, keys, form.window);
    scores = e.Where(is_seen, scores, e.Like(scores, -INFINITY));
  }
  const ValueId mixed = products.Mixed(e.Emit(OpKind::kSoftmax, {scores}, Axis{-1}));
  return e.Cast(mixed, e.graph().TypeOf(op.output));
}

void DecomposeCausalAttention(Emitter& e, const Op& op) {
  const HostTensor spans = e.graph().HostOf(op.inputs[3]);
  const Shape shape = ExtentsOf(e, op.output);
  const int64_t window = op.As<Causality>().window;
  Emitter::Values sequences;
  for (int64_t i = 0; i < shape[0]; ++i) {
    const Span span = SpansOf(spans)[i];
    const int64_t seeing =
        window > 0 ? std::min(shape[2], span.end - span.start + window - 1) : shape[2];
    const int64_t step = std::max<int64_t>(kMaxScores / span.end / shape[1], 1);
    Emitter::Values parts;
    for (int64_t first = 0; first < seeing; first += step) {
      parts.push_back(AttendCausally(e, op, i, span, first, std::min(step, seeing - first)));
    }
    parts.push_back(Expanded(e, e.Like(op.output, 0), {1, shape[1], shape[2] - seeing, shape[3]}));
    sequences.push_back(e.Emit(OpKind::kConcat, parts, Axis{2}));
  }
  e.Assign(e.Emit(OpKind::kConcat, sequences, Axis{0}), op.output);
}

constexpr Kind kKinds[] = {
    Kind(OpKind::kAttention, InferAttention).Inputs(3, 5).InParts(DecomposeAttention),
    Kind(OpKind::kCausalAttention, InferCausalAttention, kHasSpans)
        .Inputs(4)
        .InParts(DecomposeCausalAttention),
};
const KindRegistration kRegistration(kKinds);

}  // namespace

AttentionSizes::AttentionSizes(const Graph& graph, const Op& op) {
  const auto shape_of = [&](size_t input) {
    const Shape& shape = graph.ShapeOf(op.inputs[input]);
    return IsInterleaved(op) ? Permuted(shape, {2, 0, 3, 1, 4}) : shape;
  };
  const Shape asking = shape_of(0);
  const Shape values = shape_of(2);
  groups = ElementCount(values, IsStacked(op), values.size() - 2);
  heads = ElementCount(asking, IsStacked(op), asking.size() - 2) / groups;
  queries = asking.end()[-2];
  keys = values.end()[-2];
  depth = asking.back();
  width = values.back();
}

}  // namespace epforge
