// Attention: a kernel of ours for a few queries, one for many, or two matrix products.

#include "ops/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "ops/cache.h"
#include "ops/matrix.h"

namespace epforge::cuda {
namespace {

// With more, a matrix product's use of each key repays holding the scores.
constexpr int64_t kFewQueries = 8;
constexpr int64_t kManyGroups = 1024;

bool SuitsParts(const AttentionSizes& s) {
  const int64_t tiles = s.groups * PartsFor(s.RowsOfGroup(), kRowsPerTile);
  return s.queries <= kFewQueries && s.depth <= kMaxHeadDepth &&
         tiles <= kMaxBlocks / PartsFor(s.keys, kKeysPerPart);
}

bool SuitsTiles(const AttentionSizes& s) {
  return std::max(s.depth, s.width) <= kMaxTiledDepth &&
         s.groups * s.heads <= kMaxBlocks / PartsFor(s.queries, kQueriesPerTile);
}

bool IsInterleaved(const Op& op) {
  return op.kind == OpKind::kAttention && op.As<Attending>().interleaved;
}

// Nothing while a shape is unknown, or if there is no work for a kernel.
std::optional<AttentionSizes> KnownSizes(const Graph& graph, const Op& op) {
  for (ValueId id : {op.inputs[0], op.inputs[2]}) {
    const std::optional<Shape>& shape = graph.values[id].shape;
    if (!shape || shape->size() < 2 || !IsStatic(*shape) || ElementCount(*shape) == 0) return {};
  }
  return AttentionSizes(graph, op);
}

// After a refusal, the core cuts the operation into parts of a bounded size.
void CheckAttention(const Graph& graph, const Op& op) {
  const std::optional<AttentionSizes> sizes = KnownSizes(graph, op);
  if (!sizes || SuitsTiles(*sizes)) return;
  if (IsInterleaved(op)) Refuse(Cause::kShape, "its heads are too wide");
  if (sizes->HasTooManyScores()) Refuse(Cause::kShape, "it has too many scores to hold at once");
  if (op.kind == OpKind::kCausalAttention && !SuitsParts(*sizes)) {
    Refuse(Cause::kShape, "its heads are too wide for so many queries");
  }
}

// `most_keys` is how many the queries of one group can see.
Attend AttendOf(const AttentionSizes& s, float scale, int64_t most_keys) {
  Attend attend{};
  attend.groups = s.groups;
  attend.rows = s.RowsOfGroup();
  attend.queries = s.queries;
  attend.keys = s.keys;
  attend.depth = s.depth;
  attend.width = s.width;
  attend.tiles = PartsFor(attend.rows, kRowsPerTile);
  attend.parts = attend.blocks_per_tile = PartsFor(most_keys, kKeysPerPart);
  // A small factor comes first and a large one last, so that the product overflows no sooner.
  const bool is_small = std::fabs(scale) < 1;
  attend.query_scale = is_small ? scale : 1;
  attend.score_scale = is_small ? 1 : scale;
  return attend;
}

auto Binding(const Launcher& l, const Masks& masks, Place spans) {
  const auto input = [&](size_t index) { return l.In(IsInterleaved(l.op) ? 0 : index).data; };
  return [=, q = input(0), k = input(1), v = input(2), y = l.Out().data](Attend& bound,
                                                                         const Addresses& at) {
    bound.masking = masks.Bound(at);
    bound.q = at(q);
    bound.k = at(k);
    bound.v = at(v);
    bound.spans = at(spans);
    bound.y = at(y);
  };
}

void AttendInParts(Launcher& l, const Attend& attend, const Masks& masks, Place spans) {
  const int64_t rows = attend.groups * attend.rows;
  const Place peaks = l.Temporary(DataType::kFloat, {rows, attend.parts}).data;
  const Place totals = l.Temporary(DataType::kFloat, {rows, attend.parts}).data;
  const Place mixed = l.Temporary(DataType::kFloat, {rows, attend.parts, attend.width}).data;
  const auto bind = [=, operands = Binding(l, masks, spans)](Attend& bound, const Addresses& at) {
    operands(bound, at);
    bound.peaks = static_cast<float*>(at(peaks));
    bound.totals = static_cast<float*>(at(totals));
    bound.mixed = static_cast<float*>(at(mixed));
  };
  const char* suffix = Suffix(l.Out().type);
  const int64_t tiles = attend.groups * attend.tiles;
  l.RunSomeBlocks("Attend", suffix, tiles * attend.parts, kKeysPerPart, attend,
                  [=](Attend& bound, const Addresses& at) {
                    bind(bound, at);
                    // Most of a large cache may be empty.
                    if (spans) {
                      const int64_t bucket = BucketOf(LongestOf(*at.step.spans));
                      bound.blocks_per_tile = std::min(bound.parts, PartsFor(bucket, kKeysPerPart));
                    }
                    return tiles * bound.blocks_per_tile;
                  });
  l.RunThreads("JoinParts", suffix, rows * attend.width, JoinParts{attend}, bind);
}

void AttendInTiles(Launcher& l, const AttentionSizes& s, const Attend& attend, const Masks& masks,
                   Place spans) {
  const auto whole = [](int64_t rows, int64_t columns) {
    return HeadSteps{0, rows * columns, 0, columns, 1};
  };
  AttendTiles tiles{attend,
                    DivisorOf(1),
                    whole(s.queries, s.depth),
                    whole(s.keys, s.depth),
                    whole(s.keys, s.width),
                    whole(s.queries, s.width)};
  tiles.tiles = PartsFor(s.queries, kQueriesPerTile);
  if (!attend.keys_are_rows) tiles.k_steps = {0, s.keys * s.depth, 0, 1, s.keys};
  if (IsInterleaved(l.op)) {
    const int64_t heads = l.Out().shape[2];
    const int64_t row = heads * s.width;
    const auto third = [&](size_t input) {
      const int64_t start = l.op.As<Attending>().layers[input] * row;
      return HeadSteps{start, s.queries * 3 * row, s.width, 3 * row, 1};
    };
    tiles.heads_per_sequence = DivisorOf(heads);
    tiles.q_steps = third(0);
    tiles.k_steps = third(1);
    tiles.v_steps = third(2);
    tiles.y_steps = {0, s.queries * row, s.width, row, 1};
  }
  l.RunBlocks("AttendTiles", Pack::For(l.Out().type, std::gcd(s.depth, s.width)).Suffix(),
              s.groups * s.heads * tiles.tiles, kMostThreads<AttendTiles>, tiles,
              Binding(l, masks, spans));
}

// The heads that share keys make one matrix, so no key is repeated.
void AttendByProducts(Launcher& l, const AttentionSizes& s, const Shape& shape,
                      const std::array<Place, 3>& inputs, Place y) {
  const Attending& form = l.op.As<Attending>();
  const auto each = [](Place data, int64_t rows, int64_t columns) {
    return Matrices{data, rows, columns, rows * columns};
  };
  const int64_t rows = s.RowsOfGroup();
  // Scores in float16 would be less exact than our kernels', and could overflow.
  const Tensor scores = l.Temporary(DataType::kFloat, shape);
  const Tensor weights = l.Out().type == scores.type ? scores : l.Temporary(l.Out().type, shape);
  Matrices keys =
      form.keys_are_rows ? each(inputs[1], s.keys, s.depth) : each(inputs[1], s.depth, s.keys);
  keys.transposed = form.keys_are_rows;
  Product scoring{each(inputs[0], rows, s.depth), keys, each(scores.data, rows, s.keys), s.groups,
                  form.scale};
  scoring.is_in_float = true;
  RunProduct(l, scoring, {});
  WeighScores(l, scores, weights);
  RunProduct(l,
             {each(weights.data, rows, s.keys), each(inputs[2], s.keys, s.width),
              each(y, rows, s.width), s.groups},
             {});
}

View Reordered(const Shape& shape, const Shape& order) {
  return {Permuted(shape, order), Permuted(ContiguousStrides(shape), order)};
}

// cuBLASLt steps through a batch by one stride, so the heads are copied apart and back again.
void AttendApart(Launcher& l, const AttentionSizes& s, const Shape& scores) {
  const Tensor stack = Materialized(l, l.In(0), Reordered(l.In(0).shape, {2, 0, 3, 1, 4}));
  const Tensor heads = l.Temporary(stack.type, Permuted(l.Out().shape, {0, 2, 1, 3}));
  const auto third = [&](size_t input) {
    return stack.At(l.op.As<Attending>().layers[input] * heads.Count());
  };
  AttendByProducts(l, s, scores, {third(0), third(1), third(2)}, heads.data);
  CopyView(l, heads, Reordered(heads.shape, {0, 2, 1, 3}), l.Out(), View::Whole(l.Out().shape));
}

Candidates ListAttention(const Launcher& l) {
  const AttentionSizes s(l.operation.graph, l.op);
  if (s.HasTooManyScores()) return {{Way::kTiles}};
  Candidates all;
  // With many small matrices, our kernels would fill the GPU with threads that nearly all idle.
  if (s.keys >= kWarp || s.groups <= kManyGroups) {
    if (SuitsParts(s) && !IsInterleaved(l.op)) all.push_back({Way::kParts});
    if (SuitsTiles(s)) all.push_back({Way::kTiles});
  }
  AddCublas(all, Role::kUsual, /*takes_relu=*/false);
  all.push_back({Way::kDirect, Role::kFallback});
  return all;
}

void LaunchAttention(Launcher& l) {
  const AttentionSizes sizes(l.operation.graph, l.op);
  const Attending& form = l.op.As<Attending>();
  Shape scores = form.interleaved ? Permuted(l.Out().shape, {0, 2, 1, 3}) : l.In(0).shape;
  scores.back() = sizes.keys;
  Attend attend = AttendOf(sizes, form.scale, sizes.keys);
  attend.keys_are_rows = form.keys_are_rows;
  if (l.candidate.way == Way::kParts) return AttendInParts(l, attend, MasksOf(l, scores), {});
  if (l.candidate.way == Way::kTiles)
    return AttendInTiles(l, sizes, attend, MasksOf(l, scores), {});
  if (form.interleaved) return AttendApart(l, sizes, scores);
  AttendByProducts(l, sizes, scores, {l.In(0).data, l.In(1).data, l.In(2).data}, l.Out().data);
}

// Its work depends on the spans, which change from run to run, so timing it once would not tell.
Candidates ListCausalAttention(const Launcher& l) {
  const AttentionSizes s(l.operation.graph, l.op);
  return {{SuitsParts(s) && !s.HasTooManyScores() ? Way::kParts : Way::kTiles, Role::kFallback}};
}

void LaunchCausalAttention(Launcher& l) {
  const AttentionSizes sizes(l.operation.graph, l.op);
  const Causality& form = l.op.As<Causality>();
  const int64_t reach = form.window > 0 ? form.window + sizes.queries - 1 : sizes.keys;
  Attend attend = AttendOf(sizes, form.scale, std::min(reach, sizes.keys));
  attend.keys_are_rows = true;
  attend.groups_per_sequence = l.In(1).shape[1];
  attend.window = form.window;
  attend.cap = form.cap;
  if (l.candidate.way == Way::kParts) return AttendInParts(l, attend, {}, l.In(3).data);
  AttendInTiles(l, sizes, attend, {}, l.In(3).data);
}

const KernelRegistration kRegistration{
    {OpKind::kAttention, kFloats, LaunchAttention, CheckAttention, ListAttention},
    {OpKind::kCausalAttention, kFloats, LaunchCausalAttention, CheckAttention, ListCausalAttention},
};

}  // namespace
}  // namespace epforge::cuda
