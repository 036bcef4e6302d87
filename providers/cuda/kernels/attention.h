// Attention for a few queries, as in decoding. Its time goes into reading the keys and the values,
// so one block serves all the heads that share them, and a long cache is spread over many blocks.
#pragma once

#include "rows.h"

namespace epforge::cuda {

// The keys that any query of a group may see. No other row of a cache is read.
struct KeyRange {
  EPFORGE_DEVICE KeyRange(const Attend& a, int64_t group) : end(a.keys) {
    if (!a.spans) return;
    const int64_t sequence = group / a.groups_per_sequence;
    own = Load<I64>(a.spans, 2 * sequence);
    end = Load<I64>(a.spans, 2 * sequence + 1);
    if (a.window > 0 && own >= a.window) begin = own + 1 - a.window;
  }

  EPFORGE_DEVICE int64_t Parts() const { return (end - begin + kKeysPerPart - 1) / kKeysPerPart; }

  int64_t begin = 0;
  int64_t end;
  // In a cache, the row of the first query.
  int64_t own = 0;
};

inline constexpr int kDepthPerLoad = 8;

// What the threads of a block share.
struct TileMemory {
  Vector<float, kDepthPerLoad> queries[kRowsPerTile][kMaxHeadDepth / kDepthPerLoad];
  // First the scores. The spare column puts each row's start into another bank.
  float weights[kRowsPerTile][kKeysPerPart + 1];
  float shifts[kRowsPerTile];
  Positions<2> mask_starts[kRowsPerTile];
  // Each row's number among its head's queries.
  int64_t query_numbers[kRowsPerTile];
};

// One thread's share of a tile. A barrier must separate each step from the next.
template <class T>
class Tile {
 public:
  EPFORGE_DEVICE Tile(const Attend& a, int64_t number, TileMemory& memory)
      : a_(a),
        memory_(memory),
        group_(number / a.tiles),
        first_row_(group_ * a.rows + number % a.tiles * kRowsPerTile),
        rows_(Least((group_ + 1) * a.rows - first_row_, kRowsPerTile)),
        thread_(threadIdx.x) {}

  EPFORGE_DEVICE int64_t group() const { return group_; }

  EPFORGE_DEVICE void LoadQueries() const {
    const int padded = (a_.depth + kDepthPerLoad - 1) / kDepthPerLoad * kDepthPerLoad;
    for (int i = thread_; i < rows_ * padded; i += kKeysPerPart) {
      const int row = i / padded;
      const int d = i % padded;
      memory_.queries[row][d / kDepthPerLoad].at[d % kDepthPerLoad] =
          d < a_.depth ? Load<T>(a_.q, (first_row_ + row) * a_.depth + d) * a_.query_scale : 0;
    }
    if (thread_ >= rows_) return;
    memory_.mask_starts[thread_] = Locate(a_.masking.starts, first_row_ + thread_);
    memory_.query_numbers[thread_] = (first_row_ + thread_) % a_.queries;
  }

  // A thread for each of `count` keys. `own` is the first query's row in a cache.
  EPFORGE_DEVICE void Score(int64_t first_key, int count, int64_t own) const {
    if (thread_ >= count) return;
    const int64_t key = first_key + thread_;
    const int64_t step = a_.keys_are_rows ? 1 : a_.keys;
    const int64_t start = group_ * a_.keys * a_.depth + key * (a_.keys_are_rows ? a_.depth : 1);
    const bool is_aligned = a_.keys_are_rows && a_.depth % kDepthPerLoad == 0;
    float sums[kRowsPerTile] = {};
    for (int d = 0; d < a_.depth; d += kDepthPerLoad) {
      const auto piece =
          is_aligned ? LoadVector<T, kDepthPerLoad>(a_.k, start + d)
                     : LoadSome<T, kDepthPerLoad>(a_.k, start + d * step, step, a_.depth - d);
      EPFORGE_UNROLL
      for (int row = 0; row < kRowsPerTile; ++row) {
        if (row < rows_) sums[row] += Dot(piece, memory_.queries[row][d / kDepthPerLoad]);
      }
    }
    EPFORGE_UNROLL
    for (int row = 0; row < kRowsPerTile; ++row) memory_.weights[row][thread_] = sums[row];
    for (int row = 0; row < rows_; ++row) {
      float score = memory_.weights[row][thread_] * a_.score_scale;
      if (a_.cap > 0) score = a_.cap * tanhf(score / a_.cap);
      const int64_t age = own + memory_.query_numbers[row] - key;
      const bool is_hidden = a_.spans && (age < 0 || (a_.window > 0 && age >= a_.window));
      memory_.weights[row][thread_] =
          is_hidden ? -INFINITY : Masked<T>(a_.masking, memory_.mask_starts[row], key, score);
    }
  }

  // A thread for each row.
  EPFORGE_DEVICE void FindPeaks(int64_t part, int count) const {
    if (thread_ >= rows_) return;
    float peak = -INFINITY;
    for (int i = 0; i < count; ++i) peak = fmaxf(peak, memory_.weights[thread_][i]);
    a_.peaks[Slot(thread_, part)] = peak;
    // A part that is all hidden weighs nothing, and must not turn the other parts into NaN.
    memory_.shifts[thread_] = peak == -INFINITY ? 0 : peak;
  }

  // A thread for each key.
  EPFORGE_DEVICE void Exponentiate(int count) const {
    if (thread_ >= count) return;
    for (int row = 0; row < rows_; ++row) {
      memory_.weights[row][thread_] = expf(memory_.weights[row][thread_] - memory_.shifts[row]);
    }
  }

  // A thread for each column of the values. The last threads, which seldom have one, add the
  // weights.
  EPFORGE_DEVICE void Mix(int64_t part, int64_t first_key, int count) const {
    if (const int row = kKeysPerPart - 1 - thread_; row < rows_) {
      float total = 0;
      for (int i = 0; i < count; ++i) total += memory_.weights[row][i];
      a_.totals[Slot(row, part)] = total;
    }
    // Several loads are under way at once.
    constexpr int kKeysPerLoad = 4;
    for (int64_t column = thread_; column < a_.width; column += kKeysPerPart) {
      const int64_t start = (group_ * a_.keys + first_key) * a_.width + column;
      float sums[kRowsPerTile] = {};
      for (int i = 0; i < count; i += kKeysPerLoad) {
        const auto values =
            LoadSome<T, kKeysPerLoad>(a_.v, start + i * a_.width, a_.width, count - i);
        EPFORGE_UNROLL
        for (int row = 0; row < kRowsPerTile; ++row) {
          if (row >= rows_) continue;
          sums[row] +=
              Dot(values, LoadSome<F32, kKeysPerLoad>(memory_.weights[row], i, 1, count - i));
        }
      }
      EPFORGE_UNROLL
      for (int row = 0; row < kRowsPerTile; ++row) {
        if (row < rows_) a_.mixed[Slot(row, part) * a_.width + column] = sums[row];
      }
    }
  }

 private:
  EPFORGE_DEVICE int64_t Slot(int row, int64_t part) const {
    return (first_row_ + row) * a_.parts + part;
  }

  const Attend& a_;
  TileMemory& memory_;
  const int64_t group_;
  const int64_t first_row_;
  const int rows_;
  const int thread_;
};

// The loop's bounds are the same for the whole block, so every thread reaches every barrier. The
// grid is sized for one round, and the loop keeps a recorded launch right for any spans.
template <class T>
EPFORGE_DEVICE void Run(const Attend& a) {
  __shared__ TileMemory memory;
  const Tile<T> tile(a, blockIdx.x / a.blocks_per_tile, memory);
  const KeyRange range(a, tile.group());
  tile.LoadQueries();
  for (int64_t part = blockIdx.x % a.blocks_per_tile;; part += a.blocks_per_tile) {
    __syncthreads();
    const int64_t first_key = range.begin + part * kKeysPerPart;
    if (first_key >= range.end) return;
    const int count = Least(range.end - first_key, kKeysPerPart);
    tile.Score(first_key, count, range.own);
    __syncthreads();
    tile.FindPeaks(part, count);
    __syncthreads();
    tile.Exponentiate(count);
    __syncthreads();
    tile.Mix(part, first_key, count);
  }
}

// A thread for each element of the output.
template <class T>
EPFORGE_DEVICE void Run(const JoinParts& a) {
  const int64_t i = ThreadIndex();
  if (i >= a.groups * a.rows * a.width) return;
  const int64_t row = i / a.width;
  const int64_t column = i % a.width;
  const int64_t group = row / a.rows;
  const KeyRange range(a, group);
  // Padding may lie so far behind its sequence that the window has no key.
  if (a.window > 0 && range.own + row % a.queries + 1 - a.window >= range.end) {
    return Store<T>(a.y, i, 0.0f);
  }
  const int64_t first = row * a.parts;
  const int64_t last = first + range.Parts();
  float peak = -INFINITY;
  for (int64_t slot = first; slot < last; ++slot) peak = fmaxf(peak, a.peaks[slot]);
  float total = 0;
  float mixed = 0;
  for (int64_t slot = first; slot < last; ++slot) {
    const float share = expf(a.peaks[slot] - peak);
    total += share * a.totals[slot];
    mixed += share * a.mixed[slot * a.width + column];
  }
  float result = mixed / total;
  if (a.masking.zeroes_nan && total != total) {
    // Weights of zero still pass on a value that is not finite.
    result = 0;
    for (int64_t key = 0; key < a.keys; ++key) {
      result += 0 * Load<T>(a.v, (group * a.keys + key) * a.width + column);
    }
  }
  Store<T>(a.y, i, result);
}

}  // namespace epforge::cuda
