// All elementwise arithmetic on floats, one operation or several in a row.
#pragma once

#include "functions.h"

namespace epforge::cuda {

// It chooses between values. A choice between addresses would put both into memory.
template <class Pack>
EPFORGE_DEVICE Floats<Pack> Either(bool takes_first, Floats<Pack> first, Floats<Pack> second) {
  return EachLane<Pack>([&](int lane) {
    const float one = first.at[lane];
    const float other = second.at[lane];
    return takes_first ? one : other;
  });
}

// The usual functions have code for each lane. The others would make too much of it, so their lanes
// take turns in the first place, which needs no array in memory.
template <class Pack>
EPFORGE_DEVICE Floats<Pack> Follow(const ChainLink& link, Floats<Pack> a, Floats<Pack> b) {
#define EPFORGE_EACH_LANE(name, result)                               \
  case Function::name:                                                \
    return EachLane<Pack>([&](int i) {                                \
      [[maybe_unused]] constexpr Function kFunction = Function::name; \
      return result;                                                  \
    })
  switch (link.function) {
    EPFORGE_EACH_LANE(kAdd, a.at[i] + b.at[i]);
    EPFORGE_EACH_LANE(kSub, a.at[i] - b.at[i]);
    EPFORGE_EACH_LANE(kMul, a.at[i] * b.at[i]);
    EPFORGE_EACH_LANE(kRelu, Apply(kFunction, a.at[i]));
    EPFORGE_EACH_LANE(kSilu, Apply(kFunction, a.at[i]));
    EPFORGE_EACH_LANE(kGelu, Apply(kFunction, a.at[i]));
    EPFORGE_EACH_LANE(kClip, Clamp(a.at[i], link.first, link.second));
    default:
      break;
  }
#undef EPFORGE_EACH_LANE
  constexpr int kLast = kLanes<Pack> - 1;
  EPFORGE_KEEP_LOOP
  for (int turn = 0; turn <= kLast; ++turn) {
    const float result = link.is_binary ? Combine(link.function, a.at[0], b.at[0])
                                        : Apply(link.function, a.at[0], link.first, link.second);
    a = EachLane<Pack>([&](int i) { return i < kLast ? a.at[i + 1] : result; });
    b = EachLane<Pack>([&](int i) { return i < kLast ? b.at[i + 1] : 0; });
  }
  return a;
}

template <class Pack>
EPFORGE_DEVICE void Run(const Chain& a) {
  using T = ElementOf<Pack>;
  const int64_t i = ThreadIndex();
  if (i >= a.walk.count) return;
  const Positions<kChainOperands> at = Locate(a.walk, i);
  // All loads are under way before the first is needed.
  Floats<Pack> operands[kChainOperands] = {};
  EPFORGE_UNROLL
  for (int k = 0; k < kChainOperands; ++k) {
    if (!a.x[k]) continue;
    operands[k] = a.is_spread[k] ? LoadSome<T, kLanes<Pack>>(a.x[k], at.in[k], 0, kLanes<Pack>)
                                 : LoadVector<T, kLanes<Pack>>(a.x[k], at.in[k]);
  }
  Floats<Pack> result = operands[0];
  for (int n = 0; n < a.length; ++n) {
    const ChainLink& link = a.links[n];
    Floats<Pack> other = result;
    if (link.other == kOwnNumber) other = EachLane<Pack>([&](int) { return link.first; });
    EPFORGE_UNROLL
    for (int k = 0; k < kChainOperands; ++k)
      other = Either<Pack>(link.other == k, operands[k], other);
    const Floats<Pack> exact = Follow<Pack>(link, Either<Pack>(link.is_reversed, other, result),
                                            Either<Pack>(link.is_reversed, result, other));
    result = EachLane<Pack>([&](int k) { return static_cast<float>(static_cast<T>(exact.at[k])); });
  }
  StorePack<Pack>(a.y, i, result);
}

}  // namespace epforge::cuda
