// Attention to a cache. A prompt's queries are taken in bands, each with only the keys that it
// sees.

#include <cmath>
#include <utility>

#include "kernels/few_queries.h"
#include "kernels/registry.h"
#include "layers/product.h"
#include "ops/cache.h"
#include "simd/kernels.h"

namespace epforge::xnnpack {
namespace {

// A longer band packs the keys less often, and multiplies more of those that are hidden.
constexpr size_t kQueriesPerBand = 48;
constexpr size_t kCacheLine = 64;

class CausalMasking final : public Masking {
 public:
  CausalMasking(const Op& op, const AttentionSizes& sizes, const HostTensor& spans)
      : form_(op.As<Causality>()),
        sizes_(sizes),
        spans_(SpansOf(spans)),
        groups_per_sequence_(sizes.groups / spans.shape()[0]) {}

  // Those that any of the queries from `first` up to `end` sees.
  std::pair<size_t, size_t> KeysOf(size_t group, int64_t first, int64_t end) const {
    const Span span = spans_[group / groups_per_sequence_];
    const int64_t last = std::min(span.start + end, span.end);
    const int64_t oldest = form_.window > 0 ? span.start + first + 1 - form_.window : 0;
    return {std::clamp<int64_t>(oldest, 0, last), last};
  }

  std::pair<size_t, size_t> KeysOf(size_t group) const override {
    return KeysOf(group, 0, sizes_.queries);
  }

  std::pair<size_t, size_t> KeysOfRow(size_t row) const {
    const size_t query = row % sizes_.queries;
    return KeysOf(row / sizes_.RowsOfGroup(), query, query + 1);
  }

  bool IsBlind(size_t row) const override {
    const auto [first, end] = KeysOfRow(row);
    return first == end;
  }

  void Scale(float* line, size_t count) const {
    const float factor = form_.cap > 0 ? form_.scale / form_.cap : form_.scale;
    for (size_t i = 0; i < count; ++i) line[i] *= factor;
  }

  void Cap(float* line, size_t count) const {
    if (form_.cap == 0) return;
    Vectors().activations.tanh(line, line, count);
    for (size_t i = 0; i < count; ++i) line[i] *= form_.cap;
  }

  void Apply(size_t row, size_t first, size_t count, float* line) const override {
    Scale(line, count);
    Cap(line, count);
    const auto [oldest, end] = KeysOfRow(row);
    std::fill_n(line, std::clamp(oldest, first, first + count) - first, -INFINITY);
    std::fill(line + (std::clamp(end, first, first + count) - first), line + count, -INFINITY);
  }

 private:
  const Causality form_;
  const AttentionSizes& sizes_;
  const Span* const spans_;
  const size_t groups_per_sequence_;
};

class Bands {
 public:
  explicit Bands(const Lowering& lowering)
      : graph_(lowering.graph), op_(lowering.op), sizes_(graph_, op_), width_(sizes_.width) {}

  size_t BytesPerThread(size_t keys) const {
    const int64_t window = op_.As<Causality>().window;
    if (window > 0) keys = std::min(keys, window + kQueriesPerBand);
    const Product scoring(width_, keys);
    const size_t floats = scoring.tile_rows() * (keys + width_) + keys * width_;
    return RoundUp(scoring.packed_bytes() + Product(keys, width_).packed_bytes() +
                       floats * sizeof(float) + 4 * kCacheLine,
                   kCacheLine);
  }

  void Run(const Frame& frame) const {
    const CausalMasking masking(op_, sizes_, *frame.spans);
    const size_t bytes = BytesPerThread(BucketOf(LongestOf(*frame.spans)));
    const size_t bands = CeilDivide(sizes_.queries, kQueriesPerBand);
    frame.threads.For(sizes_.groups * bands, [&](size_t task, size_t thread) {
      // The longest come first, so that the threads end together.
      const size_t first = (bands - 1 - task % bands) * kQueriesPerBand;
      RunBand(frame, masking, task / bands, first,
              std::min<size_t>(first + kQueriesPerBand, sizes_.queries),
              frame.scratch + thread * bytes);
    });
  }

 private:
  void RunBand(const Frame& frame, const CausalMasking& masking, size_t group, size_t first,
               size_t end, char* scratch) const {
    auto [oldest, last] = masking.KeysOf(group, first, end);
    // A band that sees nothing gives its zeros in the usual way.
    oldest = std::min(oldest, last - 1);
    const size_t keys = last - oldest;
    const Product scoring(width_, keys);
    const Product mixing(keys, width_);
    const size_t step = scoring.tile_rows();
    const auto take = [&](size_t bytes) {
      return reinterpret_cast<float*>(std::exchange(scratch, scratch + RoundUp(bytes, kCacheLine)));
    };
    float* const packed_keys = take(scoring.packed_bytes());
    float* const packed_values = take(mixing.packed_bytes());
    float* const scores = take(step * keys * sizeof(float));
    float* const tile = take(step * width_ * sizeof(float));
    const auto cached = [&, start = (group * sizes_.keys + oldest) * width_](size_t input) {
      return Operand(graph_, frame, op_.inputs[input]).Read(start, keys * width_, take(0));
    };
    scoring.Pack(cached(1), 0, keys, packed_keys);
    mixing.PackTransposed(cached(2), packed_values);

    for (int64_t head = 0; head < sizes_.heads; ++head) {
      for (size_t query = first; query < end; query += step) {
        const size_t row = (group * sizes_.heads + head) * sizes_.queries + query;
        const size_t rows = std::min(step, end - query);
        // A microkernel may read past its rows, so they are always copied.
        const float* queries =
            Operand(graph_, frame, op_.inputs[0]).Read(row * width_, rows * width_, tile);
        if (queries != tile) std::copy_n(queries, rows * width_, tile);
        masking.Scale(tile, rows * width_);
        const size_t seen = masking.KeysOf(group, query, query + rows).second - oldest;
        scoring.Multiply({0, 0, rows, seen}, tile, packed_keys, scores);
        for (size_t i = 0; i < rows; ++i) Weigh(masking, row + i, oldest, keys, scores + i * keys);
        mixing.Multiply({0, 0, rows, width_}, scores, packed_values, tile);
        Operand(graph_, frame, op_.output).Write(row * width_, rows * width_, tile);
      }
    }
  }

  static void Weigh(const CausalMasking& masking, size_t row, size_t oldest, size_t keys,
                    float* line) {
    const auto [first, end] = masking.KeysOfRow(row);
    float* const seen = std::fill_n(line, first - oldest, 0.0f);
    std::fill(line + (end - oldest), line + keys, 0.0f);
    if (first == end) return;
    masking.Cap(seen, end - first);
    Vectors().softmax(seen, seen, end - first, 1, nullptr);
  }

  const Graph& graph_;
  const Op& op_;
  const AttentionSizes sizes_;
  const size_t width_;
};

void CausalAttention(Lowering& lowering) {
  const AttentionSizes sizes(lowering.graph, lowering.op);
  if (FewQueries::Suits(sizes)) {
    const FewQueries few(lowering);
    lowering.scratch_for = [few](size_t keys) { return few.ScratchBytes(keys); };
    lowering.run = [few, sizes, &op = lowering.op](const Frame& frame) {
      const int64_t window = op.As<Causality>().window;
      const int64_t longest = LongestOf(*frame.spans);
      few.Run(frame, CausalMasking(op, sizes, *frame.spans),
              window > 0 ? std::min(longest, window + sizes.queries) : longest);
    };
    return;
  }
  const Bands bands(lowering);
  const size_t tasks = sizes.groups * CeilDivide(sizes.queries, kQueriesPerBand);
  lowering.scratch_for = [bands, threads = std::min(lowering.threads, tasks)](size_t keys) {
    return threads * bands.BytesPerThread(keys);
  };
  lowering.run = [bands](const Frame& frame) { bands.Run(frame); };
}

const KernelRegistration kRegistration{{OpKind::kCausalAttention, kFloats, CausalAttention}};

}  // namespace
}  // namespace epforge::xnnpack
