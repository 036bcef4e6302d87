// LayerNorm and RmsNorm, with the Adds before them.
#pragma once

#include "functions.h"
#include "rows.h"

namespace epforge::cuda {

template <class Pack>
EPFORGE_DEVICE void Run(const LayerNorm& a) {
  const Team team(a.rows);
  if (!team.HasRow()) return;
  const int64_t start = team.row * a.rows.along.count;
  const auto summed = [&](int64_t at) {
    Floats<Pack> x = LoadPack<Pack>(a.x, at);
    for (const Addend& each : a.addends)
      x = Plus<Pack>(x, each.data, each.is_row ? at - start : at);
    return x;
  };
  const float length = a.rows.along.count * kLanes<Pack>;
  const float mean = team.Sum<float>([&](int64_t at) { return SumOf(summed(at)); }) / length;
  // A second pass, because the mean of the squares loses a small variance beside a large mean.
  const float squares = team.Sum<float>([&](int64_t at) {
    const Floats<Pack> x = summed(at);
    const Floats<Pack> centered = EachLane<Pack>([&](int lane) { return x.at[lane] - mean; });
    return Dot(centered, centered);
  });
  const float gain = 1 / sqrtf(squares / length + a.epsilon);
  team.ForEach([&](int64_t i, int64_t at) {
    const Floats<Pack> x = summed(at);
    if (a.sum) StorePack<Pack>(a.sum, at, x);
    const Floats<Pack> y = EachLane<Pack>([&](int lane) { return (x.at[lane] - mean) * gain; });
    StorePack<Pack>(a.y, at, Plus<Pack>(Times<Pack>(y, a.scale, i), a.bias, i));
  });
}

template <class Pack>
EPFORGE_DEVICE void Run(const RmsNorm& a) {
  const Team team(a.rows);
  if (!team.HasRow()) return;
  const auto summed = [&](int64_t at) { return Plus<Pack>(LoadPack<Pack>(a.x, at), a.addend, at); };
  const float squares = team.Sum<float>([&](int64_t at) {
    const Floats<Pack> x = summed(at);
    return Dot(x, x);
  });
  const float root = sqrtf(squares / (a.rows.along.count * kLanes<Pack>)+a.epsilon);
  team.ForEach([&](int64_t i, int64_t at) {
    const Floats<Pack> x = summed(at);
    if (a.addend) StorePack<Pack>(a.sum, at, x);
    const Floats<Pack> y = EachLane<Pack>([&](int lane) { return x.at[lane] / root; });
    StorePack<Pack>(a.y, at, Times<Pack>(y, a.scale, i));
  });
}

}  // namespace epforge::cuda
