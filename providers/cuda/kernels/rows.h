// Kernels that reduce rows.
#pragma once

#include "thread.h"

namespace epforge::cuda {

// The threads that share a row: one alone, or a block of whole warps.
class Team {
 public:
  EPFORGE_DEVICE explicit Team(const Rows& rows)
      : row(rows.thread_for_each ? ThreadIndex() : blockIdx.x),
        rows_(rows),
        member_(rows.thread_for_each ? 0 : threadIdx.x),
        size_(rows.thread_for_each ? 1 : blockDim.x) {}

  EPFORGE_DEVICE bool HasRow() const { return row < rows_.across.count; }
  EPFORGE_DEVICE bool IsLeader() const { return member_ == 0; }

  // Calls `visit(index in the row, position in the tensor)` for this thread's share.
  template <class Visit>
  EPFORGE_DEVICE void ForEach(const Visit& visit) const {
    const int64_t start = Locate(rows_.across, row).in[0];
    for (int64_t i = member_; i < rows_.along.count; i += size_) {
      visit(i, start + Locate(rows_.along, i).in[0]);
    }
  }

  // Gives every member the `join` of all their values. All members must call it.
  template <class T, class Join>
  EPFORGE_DEVICE T Merge(T value, const Join& join) const {
    if (size_ == 1) return value;
    for (uint32_t distance = kWarp / 2; distance > 0; distance /= 2) {
      value = join(value, Exchange(value, distance));
    }
    if (size_ == kWarp) return value;
    __shared__ T of_warp[kMaxBlock / kWarp];
    if (member_ % kWarp == 0) of_warp[member_ / kWarp] = value;
    __syncthreads();
    value = of_warp[0];
    for (uint32_t warp = 1; warp < size_ / kWarp; ++warp) value = join(value, of_warp[warp]);
    // The next call writes `of_warp` again.
    __syncthreads();
    return value;
  }

  // Of `term(position)` over the row.
  template <class Number, class Term>
  EPFORGE_DEVICE Number Sum(const Term& term) const {
    Total<Number> sum;
    ForEach([&](int64_t, int64_t at) { sum.Add(term(at)); });
    return Merge(sum.Get(), [](Number a, Number b) { return a + b; });
  }

  const int64_t row;

 private:
  template <class T>
  EPFORGE_DEVICE static T Exchange(T value, uint32_t distance) {
    uint32_t words[sizeof(T) / sizeof(uint32_t)];
    memcpy(words, &value, sizeof value);
    for (uint32_t& word : words) word = __shfl_xor_sync(0xffffffffu, word, distance);
    memcpy(&value, words, sizeof value);
    return value;
  }

  const Rows& rows_;
  const uint32_t member_;
  const uint32_t size_;
};

template <class Number>
struct Extreme {
  Number value;
  // Negative for a thread that has seen no element.
  int64_t index;
};

// The first of a row's greatest or least elements.
template <class T>
EPFORGE_DEVICE Extreme<Wide<T>> FindExtreme(const Team& team, const void* x, bool least) {
  using Found = Extreme<Wide<T>>;
  const auto better = [least](Found a, Found b) {
    if (a.index < 0 || b.index < 0) return a.index < 0 ? b : a;
    if (Exceeds(a.value, b.value, least)) return a;
    if (Exceeds(b.value, a.value, least)) return b;
    return a.index < b.index ? a : b;
  };
  Found found{0, -1};
  team.ForEach([&](int64_t i, int64_t at) { found = better(found, Found{Load<T>(x, at), i}); });
  return team.Merge(found, better);
}

template <class T>
EPFORGE_DEVICE void Run(const Reduce& a) {
  const Team team(a.rows);
  if (!team.HasRow()) return;
  const Function f = a.function;
  if (f == Function::kReduceSum || f == Function::kReduceMean) {
    using Number = std::conditional_t<std::is_integral_v<T>, uint64_t, float>;
    const Number sum = team.Sum<Number>([&](int64_t at) { return Load<T>(a.x, at); });
    const Number result = f == Function::kReduceMean ? sum / a.rows.along.count : sum;
    if (team.IsLeader()) Store<T>(a.y, team.row, result);
    return;
  }
  const auto found = FindExtreme<T>(team, a.x, f == Function::kReduceMin || f == Function::kArgMin);
  if (!team.IsLeader()) return;
  if (f == Function::kArgMax || f == Function::kArgMin) {
    Store<I64>(a.y, team.row, found.index);
  } else {
    Store<T>(a.y, team.row, found.value);
  }
}

template <class Pack>
EPFORGE_DEVICE void Run(const Softmax& a) {
  const Team team(a.rows);
  if (!team.HasRow()) return;
  float peak = -INFINITY;
  team.ForEach([&](int64_t, int64_t at) {
    for (const float x : LoadPack<Pack>(a.x, at).at) peak = fmaxf(peak, x);
  });
  peak = team.Merge(peak, [](float left, float right) { return fmaxf(left, right); });
  const auto of_shifted = [&](int64_t at, const auto& function) {
    const Floats<Pack> x = LoadPack<Pack>(a.x, at);
    return EachLane<Pack>([&](int lane) { return function(x.at[lane] - peak); });
  };
  const float sum = team.Sum<float>(
      [&](int64_t at) { return SumOf(of_shifted(at, [](float x) { return expf(x); })); });
  const bool logarithmic = a.function == Function::kLogSoftmax;
  const float offset = logf(sum);
  const auto result = [&](float x) { return logarithmic ? x - offset : expf(x) / sum; };
  team.ForEach([&](int64_t, int64_t at) { StorePack<Pack>(a.y, at, of_shifted(at, result)); });
}

// The score of key number `i`, after any bias and mask. `starts` are those of its row.
template <class T>
EPFORGE_DEVICE float Masked(const Masking& m, const Positions<2>& starts, int64_t i, float score) {
  const float addend = m.bias ? Load<T>(m.bias, starts.in[0] + i * m.bias_step) : 0;
  const bool is_hidden =
      m.mask && (Load<U8>(m.mask, starts.in[1] + i * m.mask_step) != 0) == m.hides_where_true;
  return is_hidden ? m.fill + (m.adds_last ? addend : 0) : score + addend;
}

// Each thread writes only the scores that it alone reads.
template <class T>
EPFORGE_DEVICE void Run(const Weigh& a) {
  const Team team(a.rows);
  if (!team.HasRow()) return;
  const Positions<2> starts = Locate(a.masking.starts, team.row);
  const auto score = [&](int64_t i, int64_t at) {
    return Masked<T>(a.masking, starts, i, Load<F32>(a.x, at));
  };
  float peak = -INFINITY;
  team.ForEach([&](int64_t i, int64_t at) { peak = fmaxf(peak, score(i, at)); });
  peak = team.Merge(peak, [](float left, float right) { return fmaxf(left, right); });
  const int64_t first = team.row * a.rows.along.count;
  const float sum = team.Sum<float>([&](int64_t at) { return expf(score(at - first, at) - peak); });
  const bool is_zero = a.masking.zeroes_nan && sum != sum;
  team.ForEach([&](int64_t i, int64_t at) {
    Store<T>(a.y, at, is_zero ? 0 : expf(score(i, at) - peak) / sum);
  });
}

}  // namespace epforge::cuda
