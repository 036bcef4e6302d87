// Attention to a decoder's cache: by CANN's fused operators where they fit, and else by products.

#include <algorithm>

#include "kernels/causal_products.h"
#include "kernels/contraction.h"
#include "kernels/flash.h"
#include "kernels/registry.h"
#include "kernels/spans.h"

namespace epforge::cann {
namespace {

// A step with no more queries than this is never refused, so that it keeps its variable plan.
constexpr int64_t kFewQueries = 16;

bool MayBeFused(const Graph& graph, const Op& op, const Chip& chip) {
  return op.As<Causality>().cap == 0 && HasFlash(chip, graph.TypeOf(op.output));
}

bool CanBeFused(const Graph& graph, const Op& op, const Chip& chip) {
  return MayBeFused(graph, op, chip) &&
         FitsFlash(graph.ShapeOf(op.inputs[0]), graph.ShapeOf(op.inputs[1]));
}

// How CANN's rules for masks express the host's spans, if they do.
std::optional<Sight> SightOf(const Launcher& l) {
  const std::vector<Span>& spans = l.occasion.spans;
  const auto all = [&](const auto& test) { return std::all_of(spans.begin(), spans.end(), test); };
  const int64_t count = l.In(0).shape[2];
  const int64_t window = WindowOf(l);
  const bool sees_all = window == 0 || all([&](Span span) { return span.start + count <= window; });
  if (all([&](Span span) { return span.start + count == span.end; })) {
    if (sees_all) return Sight::kFromLast;
    if (count > 1) return Sight::kWindow;
  }
  if (sees_all && all([](Span span) { return span.start == 0; })) return Sight::kFromFirst;
  return {};
}

// A capture freezes CANN's lengths, so it reads the whole bucket under a mask. The stale values in
// that must be numbers. They are zeroed in the cache and then put back, which for one sequence
// touches only the bucket's last rows.
void AttendUnderMask(Launcher& l, Flash flash) {
  const int64_t count = flash.queries.shape[2];
  const int64_t capacity = flash.keys.shape[2];
  const Rows ending = EndingRows(l);
  flash.lengths = Shape{ending.end};
  flash.mask = AreSeen(l, {0, count}, {0, capacity});
  l.Call(ACLNN(LogicalNot), *flash.mask, *flash.mask);

  const Tensor values = flash.values;
  // Such values need not be an Append's output, and so may not be written.
  if (count == capacity) {
    flash.values = l.Temporary(values.type, values.shape);
    KeepLive(l, AreLive(l, {0, capacity}), values, flash.values);
    return Attend(l, flash);
  }
  const Tensor last_rows = RowsOf(values, ending);
  const Tensor saved = l.Temporary(values.type, last_rows.Layout().shape);
  const Tensor clean = l.Temporary(values.type, saved.shape);
  Copy(l, last_rows, saved);
  KeepLive(l, AreLive(l, ending), saved, clean);
  Copy(l, clean, last_rows);
  Attend(l, flash);
  Copy(l, saved, last_rows);
}

void LaunchCausalAttention(Launcher& l) {
  if (!CanBeFused(l.graph, l.op, l.chip)) return AttendByProducts(l);
  Flash flash{l.In(0), l.In(1), l.In(2), l.Out(), l.op.As<Causality>().scale};
  if (l.occasion.is_for_capture) {
    const int64_t queries = flash.queries.shape[0] * flash.queries.shape[2];
    const bool has_small_mask = queries <= kMaxScores / flash.keys.shape[2];
    return has_small_mask && WindowOf(l) == 0 ? AttendUnderMask(l, flash) : AttendByProducts(l);
  }
  const std::optional<Sight> sight = SightOf(l);
  if (!sight) return AttendByProducts(l);
  flash.sight = *sight;
  flash.window = WindowOf(l);
  flash.lengths.emplace();
  for (Span span : l.occasion.spans) flash.lengths->push_back(span.end);
  Attend(l, flash);
}

// The parts of a long prompt leave out the keys that lie ahead of their queries.
void CheckCausalAttention(const Graph& graph, const Op& op, const Chip& chip) {
  if (!HasSizes(graph, op)) return;
  const AttentionSizes sizes(graph, op);
  if (sizes.queries > kFewQueries && sizes.HasTooManyScores() && !CanBeFused(graph, op, chip)) {
    Refuse(Cause::kShape, "it has too many scores to hold at once");
  }
}

std::optional<Packing> PackingOfMask(const Graph& graph, const Op& op, const Chip& chip) {
  if (!MayBeFused(graph, op, chip)) return {};
  return Packing{0, "causal mask"};
}

int64_t PackMask(const Graph&, const Op&, Chip& chip, const Kernels::Keep& keep) {
  KeepCausalMask(chip, keep);
  return 0;
}

constexpr Packer kPacker{PackingOfMask, PackMask};

const KernelRegistration kRegistration{
    {OpKind::kCausalAttention, kDecoderTypes,
     ContractionNeeds({"Arange", "GtTensor", "LogicalAnd", "LogicalNot", "Softmax", "Tanh"}),
     LaunchCausalAttention, CheckCausalAttention, &kPacker},
};

}  // namespace
}  // namespace epforge::cann
