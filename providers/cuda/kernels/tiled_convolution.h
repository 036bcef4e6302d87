// A convolution with its whole epilogue in one launch. It uses no tensor cores.
#pragma once

#include "tiles.h"
#include "window.h"

namespace epforge::cuda {

// One thread's share of a block's windows and filters: a run of terms in one row of each.
template <class Pack>
class TermReader {
 public:
  using T = ElementOf<Pack>;
  using Terms = Vector<float, kRunOf<Pack>>;

  EPFORGE_DEVICE TermReader(const ConvolveTiles& a, int64_t group, int64_t pixel, int64_t member)
      : a_(a),
        window_(a.axes, pixel),
        first_input_(group * a.inputs_per_group),
        filter_((group * a.outputs_per_group.value + member) * a.depth),
        has_pixel_(pixel < a.pixels),
        has_filter_(member < a.outputs_per_group.value) {}

  // A pack never spans two taps.
  EPFORGE_DEVICE Terms Window(int64_t first) const {
    Terms terms{};
    EPFORGE_UNROLL
    for (int i = 0; i < kRunOf<Pack>; i += kLanes<Pack>) {
      const int64_t position = PositionOf(first + i);
      if (position < 0) continue;
      const Floats<Pack> x = LoadVector<T, kLanes<Pack>>(a_.x, position);
      EPFORGE_UNROLL
      for (int lane = 0; lane < kLanes<Pack>; ++lane) terms.at[i + lane] = x.at[lane];
    }
    return terms;
  }

  EPFORGE_DEVICE Terms Filter(int64_t first) const {
    if (!has_filter_ || first >= a_.depth) return {};
    if constexpr (kLanes<Pack> == 1) {
      return LoadSome<T, kRunOf<Pack>>(a_.weight, filter_ + first, 1, a_.depth - first);
    } else {
      return LoadVector<T, kLanes<Pack>>(a_.weight, filter_ + first);
    }
  }

 private:
  // Negative for a term that is zero.
  EPFORGE_DEVICE int64_t PositionOf(int64_t term) const {
    if (!has_pixel_ || term >= a_.depth) return -1;
    const int64_t channel = Split(term, a_.inputs);
    const int64_t across = Split(term, a_.taps_across);
    const int64_t down = Split(term, a_.taps_down);
    const int64_t source = window_.PixelAt(term, down, across);
    return source < 0 ? -1 : source * a_.input_channels + first_input_ + channel;
  }

  const ConvolveTiles& a_;
  const Sliding window_;
  const int64_t first_input_;
  const int64_t filter_;
  const bool has_pixel_;
  const bool has_filter_;
};

template <class Pack>
EPFORGE_DEVICE void Run(const ConvolveTiles& a) {
  constexpr int kFoursPerRun = kRunOf<Pack> / 4;
  constexpr int kLongestSide = 64;
  // Room for the windows and the filters of a step, and then for all threads' sums.
  constexpr int kRoom = 2 * (kBlockSize * 2 + kLongestSide);
  static_assert(kRoom >= kBlockSize * 4);
  __shared__ Four memory[kRoom];

  int64_t tile = blockIdx.x;
  const int64_t first_member = Split(tile, a.tiles_per_group) * a.side;
  const int64_t group = Split(tile, a.groups);
  const int64_t first_pixel = tile * a.side;

  const int thread = threadIdx.x;
  const int runs = kBlockSize / a.side;
  // The spare entry puts each row's start into other banks.
  const int stride = runs * kFoursPerRun + 1;
  Four* const windows = memory;
  Four* const filters = memory + a.side * stride;
  const int own_place = thread / runs * stride + thread % runs * kFoursPerRun;
  const TermReader<Pack> reader(a, group, first_pixel + thread / runs,
                                first_member + thread / runs);

  // A team covers the whole tile, for its share of each step's terms.
  const int quarter = a.side / 4;
  const int teams = kBlockSize / (quarter * quarter);
  const int team = thread / (quarter * quarter);
  const int row = thread / quarter % quarter;
  const int column = thread % quarter;
  const int share = runs * kFoursPerRun / teams;

  Four sums[4] = {};
  const int own_term = thread % runs * kRunOf<Pack>;
  auto window = reader.Window(own_term);
  auto filter = reader.Filter(own_term);
  for (int64_t done = 0; done < a.depth;) {
    Put(windows + own_place, window);
    Put(filters + own_place, filter);
    __syncthreads();
    // The next step's loads are under way during this one's arithmetic.
    done += runs * kRunOf<Pack>;
    window = reader.Window(done + own_term);
    filter = reader.Filter(done + own_term);
    AddDots(sums, windows + row * stride + team * share, quarter * stride,
            filters + column * stride + team * share, quarter * stride, share);
    __syncthreads();
  }

  const int area = a.side * a.side;
  const auto sum_at = [&](int place) -> float& { return memory[place / 4].at[place % 4]; };
  EPFORGE_UNROLL
  for (int n = 0; n < 16; ++n) {
    const int place = (row + n / 4 * quarter) * a.side + column + n % 4 * quarter;
    sum_at(team * area + place) = sums[n / 4].at[n % 4];
  }
  __syncthreads();
  for (int place = thread; place < area; place += kBlockSize) {
    const int64_t pixel = first_pixel + place / a.side;
    const int64_t member = first_member + place % a.side;
    if (pixel >= a.pixels || member >= a.outputs_per_group.value) continue;
    float sum = 0;
    for (int each = 0; each < teams; ++each) sum += sum_at(each * area + place);
    const int64_t channel = group * a.outputs_per_group.value + member;
    StoreFinished<ElementOf<Pack>>(a.finish, pixel * a.finish.channels.value + channel, channel,
                                   {{sum}});
  }
}

}  // namespace epforge::cuda
