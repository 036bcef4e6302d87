// Attention: a kernel of ours for a few queries, and two matrix products for many.

#include "ops/attention.h"

#include <algorithm>
#include <cmath>

#include "ops/cache.h"
#include "ops/matrix.h"

namespace epforge::cuda {
namespace {

// With more, a matrix product's use of each key repays holding the scores.
constexpr int64_t kFewQueries = 8;
constexpr int64_t kManyGroups = 1024;

bool SuitsOurKernel(const AttentionSizes& s) {
  const int64_t tiles = s.groups * PartsFor(s.RowsOfGroup(), kRowsPerTile);
  return s.queries <= kFewQueries && s.depth <= kMaxHeadDepth &&
         tiles <= kMaxBlocks / PartsFor(s.keys, kKeysPerPart);
}

// Nothing while a shape is unknown, or if there is no work for a kernel.
std::optional<AttentionSizes> KnownSizes(const Graph& graph, const Op& op) {
  for (ValueId id : {op.inputs[0], op.inputs[2]}) {
    const std::optional<Shape>& shape = graph.values[id].shape;
    if (!shape || shape->size() < 2 || !IsStatic(*shape) || ElementCount(*shape) == 0) return {};
  }
  return AttentionSizes(graph, op);
}

// After either refusal, the core cuts the operation into parts of a bounded size.
void CheckAttention(const Graph& graph, const Op& op) {
  const std::optional<AttentionSizes> sizes = KnownSizes(graph, op);
  if (!sizes) return;
  if (sizes->HasTooManyScores()) Refuse(Cause::kShape, "it has too many scores to hold at once");
  if (op.kind == OpKind::kCausalAttention && !SuitsOurKernel(*sizes)) {
    Refuse(Cause::kShape, "the kernel is for a few queries with heads of the usual sizes");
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

void AttendInParts(Launcher& l, const Attend& attend, const Masks& masks, Place spans) {
  const int64_t rows = attend.groups * attend.rows;
  const Place peaks = l.Temporary(DataType::kFloat, {rows, attend.parts}).data;
  const Place totals = l.Temporary(DataType::kFloat, {rows, attend.parts}).data;
  const Place mixed = l.Temporary(DataType::kFloat, {rows, attend.parts, attend.width}).data;
  const auto bind = [=, q = l.In(0).data, k = l.In(1).data, v = l.In(2).data, y = l.Out().data](
                        Attend& bound, const Addresses& at) {
    bound.masking = masks.Bound(at);
    bound.q = at(q);
    bound.k = at(k);
    bound.v = at(v);
    bound.spans = at(spans);
    bound.peaks = static_cast<float*>(at(peaks));
    bound.totals = static_cast<float*>(at(totals));
    bound.mixed = static_cast<float*>(at(mixed));
    bound.y = at(y);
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

// The heads that share keys make one matrix, so no key is repeated.
void AttendByProducts(Launcher& l, const AttentionSizes& s, const Shape& shape) {
  const Attending& form = l.op.As<Attending>();
  const auto each = [](const Tensor& tensor, int64_t rows, int64_t columns) {
    return Matrices{tensor.data, rows, columns, rows * columns};
  };
  const int64_t rows = s.RowsOfGroup();
  const Tensor scores = l.Temporary(l.Out().type, shape);
  const Matrices weights = each(scores, rows, s.keys);
  Matrices keys =
      form.keys_are_rows ? each(l.In(1), s.keys, s.depth) : each(l.In(1), s.depth, s.keys);
  keys.transposed = form.keys_are_rows;
  RunProduct(l, {each(l.In(0), rows, s.depth), keys, weights, s.groups, form.scale}, {});
  WeighScores(l, scores);
  RunProduct(l, {weights, each(l.In(2), s.keys, s.width), each(l.Out(), rows, s.width), s.groups},
             {});
}

void LaunchAttention(Launcher& l) {
  const AttentionSizes sizes(l.operation.graph, l.op);
  Shape scores = l.In(0).shape;
  scores.back() = sizes.keys;
  // Our kernel would fill the GPU with blocks whose threads nearly all idle.
  const bool is_many_small = sizes.keys < kWarp && sizes.groups > kManyGroups;
  if (is_many_small || !SuitsOurKernel(sizes)) return AttendByProducts(l, sizes, scores);
  const Attending& form = l.op.As<Attending>();
  Attend attend = AttendOf(sizes, form.scale, sizes.keys);
  attend.keys_are_rows = form.keys_are_rows;
  AttendInParts(l, attend, MasksOf(l, scores), {});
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
  AttendInParts(l, attend, {}, l.In(3).data);
}

const KernelRegistration kRegistration{
    {OpKind::kAttention, kFloats, LaunchAttention, CheckAttention},
    {OpKind::kCausalAttention, kFloats, LaunchCausalAttention, CheckAttention},
};

}  // namespace
}  // namespace epforge::cuda
