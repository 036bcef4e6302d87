// Attention for many queries, in one launch and with no scores in the GPU's memory. Each row keeps
// its greatest score so far, and scales what it has summed whenever that grows.
#pragma once

#include "attention.h"
#include "tiles.h"

namespace epforge::cuda {

// A step takes so many keys. Keys and values pass through in pieces of as many columns.
inline constexpr int kKeysPerStep = 64;
// So many neighbouring threads share four rows.
inline constexpr int kThreadsPerRow = kKeysPerStep / 4;
inline constexpr int kRowSpacing = kQueriesPerTile / 4;

// The spare entries put each row's start into other banks.
struct QueryTileMemory {
  static constexpr int kQueryStride = kMaxTiledDepth / 4 + 1;
  static constexpr int kStride = kKeysPerStep / 4 + 1;

  Four queries[kQueriesPerTile * kQueryStride];
  Four piece[kKeysPerStep * kStride];
  Four weights[kQueriesPerTile * kStride];
  Positions<2> mask_starts[kQueriesPerTile];
};

struct HeadMatrix {
  const void* data;
  int64_t start, row_step, column_step;

  EPFORGE_DEVICE HeadMatrix From(int64_t row, int column) const {
    return {data, start + row * row_step + column * column_step, row_step, column_step};
  }
};

// Copies the first `rows` by `columns`, times `factor`. Zeros fill the `room` of rows, and each row
// up to a whole run.
template <class Pack>
EPFORGE_DEVICE void Stage(Four* to, int stride, int room, const HeadMatrix& from, int rows,
                          int columns, float factor = 1) {
  using T = ElementOf<Pack>;
  constexpr int kRun = kRunOf<Pack>;
  const int runs = (columns + kRun - 1) / kRun;
  const bool is_by_rows = from.column_step == 1;
  for (int i = threadIdx.x; i < room * runs; i += kMostThreads<AttendTiles>) {
    // Neighbouring threads read neighbouring elements.
    const int row = is_by_rows ? i / runs : i % room;
    const int column = (is_by_rows ? i % runs : i / room) * kRun;
    const int64_t position = from.From(row, column).start;
    Vector<float, kRun> run{};
    if (row < rows) {
      run = kLanes<Pack> > 1 && is_by_rows
                ? LoadVector<T, kRun>(from.data, position)
                : LoadSome<T, kRun>(from.data, position, from.column_step, columns - column);
    }
    EPFORGE_UNROLL
    for (int k = 0; k < kRun; ++k) run.at[k] *= factor;
    Put(to + row * stride + column / 4, run);
  }
}

template <class Join>
EPFORGE_DEVICE float AcrossRow(float value, const Join& join) {
  for (uint32_t distance = kThreadsPerRow / 2; distance > 0; distance /= 2) {
    value = join(value, __shfl_xor_sync(0xffffffffu, value, distance));
  }
  return value;
}

// One thread's share of a tile of queries. All threads of the block make each call.
template <class Pack>
class QueryTile {
 public:
  using T = ElementOf<Pack>;

  EPFORGE_DEVICE QueryTile(const AttendTiles& a, QueryTileMemory& memory)
      : a_(a),
        memory_(memory),
        head_(blockIdx.x / a.tiles),
        group_(head_ / (a.rows / a.queries)),
        first_query_(blockIdx.x % a.tiles * kQueriesPerTile),
        count_(Least(a.queries - first_query_, kQueriesPerTile)),
        range_(a, group_),
        keys_(MatrixOf(a.k, a.k_steps, group_)),
        values_(MatrixOf(a.v, a.v_steps, group_)),
        row_(threadIdx.x / kThreadsPerRow),
        column_(threadIdx.x % kThreadsPerRow) {}

  EPFORGE_DEVICE void Compute() {
    Stage<Pack>(memory_.queries, Memory::kQueryStride, kQueriesPerTile,
                MatrixOf(a_.q, a_.q_steps, head_).From(first_query_, 0), count_, a_.depth,
                a_.query_scale);
    if (const int row = threadIdx.x; row < count_) {
      memory_.mask_starts[row] = Locate(a_.masking.starts, head_ * a_.queries + first_query_ + row);
    }
    // No query of the tile sees a key outside these.
    const int64_t own = range_.own + first_query_;
    const int64_t begin = a_.window > 0 && own >= a_.window ? own + 1 - a_.window : 0;
    const int64_t end = a_.spans ? Least(range_.end, own + count_) : range_.end;
    for (int64_t first = begin; first < end; first += kKeysPerStep) {
      const int keys = Least(end - first, kKeysPerStep);
      Four scores[4] = {};
      Score(first, keys, scores);
      Weigh(first, keys, scores);
      Mix(first, keys);
    }
    Finish();
  }

 private:
  using Memory = QueryTileMemory;
  static constexpr int kPieces = kMaxTiledDepth / kKeysPerStep;

  EPFORGE_DEVICE HeadMatrix MatrixOf(const void* data, const HeadSteps& steps, int64_t n) const {
    const int64_t head = Split(n, a_.heads_per_sequence);
    return {data, steps.start + n * steps.sequence + head * steps.head, steps.row, steps.column};
  }

  // Returns how many of the piece's entries each row fills.
  EPFORGE_DEVICE int StagePiece(const HeadMatrix& from, int keys, int64_t columns_left) const {
    const int columns = Least(columns_left, kKeysPerStep);
    __syncthreads();
    Stage<Pack>(memory_.piece, Memory::kStride, kKeysPerStep, from, keys, columns);
    __syncthreads();
    return (columns + 3) / 4;
  }

  EPFORGE_DEVICE void Score(int64_t first, int keys, Four (&scores)[4]) const {
    for (int d = 0; d < a_.depth; d += kKeysPerStep) {
      const int length = StagePiece(keys_.From(first, d), keys, a_.depth - d);
      AddDots(scores, memory_.queries + row_ * Memory::kQueryStride + d / 4,
              kRowSpacing * Memory::kQueryStride, memory_.piece + column_ * Memory::kStride,
              kThreadsPerRow * Memory::kStride, length);
    }
  }

  EPFORGE_DEVICE float Adjusted(float score, int row, int64_t key) const {
    score *= a_.score_scale;
    if (a_.cap > 0) score = a_.cap * tanhf(score / a_.cap);
    const int64_t age = range_.own + first_query_ + row - key;
    if (a_.spans && (age < 0 || (a_.window > 0 && age >= a_.window))) return -INFINITY;
    return Masked<T>(a_.masking, memory_.mask_starts[row], key, score);
  }

  EPFORGE_DEVICE void Weigh(int64_t first, int keys, const Four (&scores)[4]) {
    EPFORGE_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int row = row_ + i * kRowSpacing;
      float peak = peaks_[i];
      const Four adjusted = EachLane<Four>([&](int j) {
        const int key = column_ + j * kThreadsPerRow;
        const float score =
            row < count_ && key < keys ? Adjusted(scores[i].at[j], row, first + key) : -INFINITY;
        peak = fmaxf(peak, score);
        return score;
      });
      peak = AcrossRow(peak, [](float a, float b) { return fmaxf(a, b); });
      // Keys that are all hidden weigh nothing, and must not turn the later ones into NaN.
      const float shift = peak == -INFINITY ? 0 : peak;
      const float fading = expf(peaks_[i] - shift);
      peaks_[i] = peak;
      const Four weights = EachLane<Four>([&](int j) {
        const int key = column_ + j * kThreadsPerRow;
        return memory_.weights[row * Memory::kStride + key / 4].at[key % 4] =
                   expf(adjusted.at[j] - shift);
      });
      totals_[i] = totals_[i] * fading + SumOf(weights);
      EPFORGE_UNROLL
      for (int n = 0; n < 4 * kPieces; ++n) mixed_[n / 4][i].at[n % 4] *= fading;
    }
  }

  EPFORGE_DEVICE void Mix(int64_t first, int keys) {
    EPFORGE_UNROLL
    for (int p = 0; p < kPieces; ++p) {
      const int start = p * kKeysPerStep;
      if (start >= a_.width) break;
      if (column_ >= StagePiece(values_.From(first, start), keys, a_.width - start)) continue;
      for (int key = 0; key < keys; key += 4) {
        Four values[4];
        EPFORGE_UNROLL
        for (int k = 0; k < 4; ++k)
          values[k] = memory_.piece[(key + k) * Memory::kStride + column_];
        EPFORGE_UNROLL
        for (int i = 0; i < 4; ++i) {
          const Four weights =
              memory_.weights[(row_ + i * kRowSpacing) * Memory::kStride + key / 4];
          EPFORGE_UNROLL
          for (int n = 0; n < 16; ++n) {
            mixed_[p][i].at[n % 4] += weights.at[n / 4] * values[n / 4].at[n % 4];
          }
        }
      }
    }
  }

  EPFORGE_DEVICE float Result(float mixed, float total, int64_t query, int column) const {
    // Padding may lie so far behind its sequence that the window has no key.
    if (a_.window > 0 && range_.own + query + 1 - a_.window >= range_.end) return 0;
    if (!a_.masking.zeroes_nan || total > 0) return mixed / total;
    // Weights of zero still pass on a value that is not finite.
    float result = 0;
    for (int64_t key = 0; key < a_.keys; ++key) {
      result += 0 * Load<T>(a_.v, values_.From(key, column).start);
    }
    return result;
  }

  EPFORGE_DEVICE void Finish() const {
    const HeadMatrix y = MatrixOf(a_.y, a_.y_steps, head_);
    EPFORGE_UNROLL
    for (int i = 0; i < 4; ++i) {
      const float total = AcrossRow(totals_[i], [](float a, float b) { return a + b; });
      const int64_t query = first_query_ + row_ + i * kRowSpacing;
      EPFORGE_UNROLL
      for (int n = 0; n < 4 * kPieces; ++n) {
        const int column = n / 4 * kKeysPerStep + column_ * 4 + n % 4;
        if (query >= a_.queries || column >= a_.width) continue;
        Store<T>(a_.y, y.From(query, column).start,
                 Result(mixed_[n / 4][i].at[n % 4], total, query, column));
      }
    }
  }

  const AttendTiles& a_;
  Memory& memory_;
  const int64_t head_;
  const int64_t group_;
  const int64_t first_query_;
  const int count_;
  const KeyRange range_;
  const HeadMatrix keys_;
  const HeadMatrix values_;
  const int row_;
  const int column_;
  float peaks_[4] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
  // Of this thread's keys alone.
  float totals_[4] = {};
  Four mixed_[kPieces][4] = {};
};

template <class Pack>
EPFORGE_DEVICE void Run(const AttendTiles& a) {
  __shared__ QueryTileMemory memory;
  QueryTile<Pack>(a, memory).Compute();
}

}  // namespace epforge::cuda
