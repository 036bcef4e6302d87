// Where a decoder's new tokens go in its cache, and putting them there.

#include "ops/cache.h"

#include <utility>

#include "ops/registry.h"
#include "ops/shaped.h"

namespace epforge {
namespace {

// The inputs of Lengths are a list of extents, and GroupQueryAttention's two kinds of length. The
// outputs are the spans, the present's capacity, and the new tokens' positions [batch, count, 1].
struct Request {
  int64_t batch;
  int64_t count;
  int64_t past;
  // How many positions the rotary tables have.
  int64_t positions;
  int64_t total;

  Request(const Graph& graph, const Op& op) {
    const Shape extents = graph.IntsOf(op.inputs[0]);
    batch = extents.at(0);
    count = extents.at(1);
    past = extents.at(2);
    positions = extents.at(3);
    total = graph.HostOf(op.inputs[2]).Get(0);
  }

  int64_t Capacity() const { return std::max(past, total); }

  // A first prompt starts at row 0, and may be padded at its end.
  Span SpanOf(int64_t last) const {
    if (last < 0 || last >= std::min(Capacity(), positions)) {
      Fail("seqlens_k has ", last, ", which lies outside the cache or the rotary tables");
    }
    if (total == count) return {0, std::min(last + 1, count)};
    if (last + 1 < count) Fail("seqlens_k has ", last, ", too little for ", count, " new tokens");
    return {last + 1 - count, last + 1};
  }
};

Shape InferLengths(const Graph& graph, Op& op) {
  const Request request(graph, op);
  if (graph.CountOf(op.inputs[1]) != request.batch || graph.CountOf(op.inputs[2]) != 1) {
    Fail("it needs one seqlens_k for each of ", request.batch,
         " sequences, and one total_sequence_length");
  }
  if (request.total < std::max<int64_t>(request.count, 1) ||
      request.total > std::min(request.past + request.count, request.positions)) {
    Fail("total_sequence_length is ", request.total, ", which does not fit ", request.count,
         " new tokens, a past of ", request.past, " rows, or the rotary tables");
  }
  return {request.batch, 2};
}

Shape InferFurtherLengths(const Graph& graph, const Op& op, size_t output) {
  const Request request(graph, op);
  return output == 1 ? Shape{1} : Shape{request.batch, request.count, 1};
}

void EvaluateLengths(const Graph& graph, const Op& op, size_t output, HostTensor& result) {
  const Request request(graph, op);
  auto* next = static_cast<int64_t*>(result.data());
  if (output == 1) return void(*next = request.Capacity());
  for (int64_t last : graph.IntsOf(op.inputs[1])) {
    const Span span = request.SpanOf(last);
    if (output == 0) {
      *next++ = span.start;
      *next++ = span.end;
    }
    for (int64_t i = 0; output == 2 && i < request.count; ++i) *next++ = span.start + i;
  }
}

// Its parameters are the output's capacity, and the extents that Lengths checked the spans against.
Shape InferAppend(const Graph& graph, Op& op) {
  const Shape& past = graph.ShapeOf(op.inputs[0]);
  Shape shape = graph.ShapeOf(op.inputs[1]);
  const int64_t count = std::exchange(shape.at(2), past.size() == 4 ? past[2] : 0);
  if (shape != past || count == 0) {
    Fail("new rows of the shape ", graph.ShapeOf(op.inputs[1]), " do not fit the cache ", past);
  }
  const Shape checked = graph.IntsOf(op.Parameter(1));
  if (count != checked.at(1) || past[2] != checked.at(2)) {
    Fail("it needs ", checked[1], " new rows and a past of ", checked[2], " rows, and has ", count,
         " and ", past[2]);
  }
  shape[2] = graph.IntsOf(op.Parameter(0)).at(0);
  return shape;
}

void DecomposeAppend(Emitter& e, const Op& op) {
  const HostTensor spans = e.graph().HostOf(op.inputs[2]);
  const Shape output = ExtentsOf(e, op.output);
  Emitter::Values sequences;
  for (int64_t i = 0; i < output[0]; ++i) {
    ValueId rows = Sliced(e, op.inputs[1], 0, i, 1);
    if (const int64_t start = SpansOf(spans)[i].start; start > 0) {
      const ValueId kept = Sliced(e, Sliced(e, op.inputs[0], 0, i, 1), 2, 0, start);
      rows = e.Emit(OpKind::kConcat, {kept, rows}, Axis{2});
    }
    const int64_t spare = output[2] - ExtentsOf(e, rows)[2];
    sequences.push_back(spare > 0 ? Padded(e, rows, 2, 0, spare) : rows);
  }
  e.Assign(e.Emit(OpKind::kConcat, sequences, Axis{0}), op.output);
}

constexpr Kind kKinds[] = {
    Kind(OpKind::kAppend, InferAppend, kHasSpans).Inputs(3).InParts(DecomposeAppend),
    Kind(OpKind::kLengths, InferLengths, kPlanned | kCounts)
        .Inputs(3)
        .FurtherOutputs(InferFurtherLengths)
        .Evaluated(EvaluateLengths),
};
const KindRegistration kRegistration(kKinds);

}  // namespace
}  // namespace epforge
