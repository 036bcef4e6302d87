// What ends a product or a convolution: its bias and its epilogue.
#pragma once

#include "functions.h"

namespace epforge::cuda {

EPFORGE_DEVICE float Activated(Function activation, float x) {
  // clang-format off
  switch (activation) {
    case Function::kGelu: return Apply(Function::kGelu, x);
    case Function::kGeluTanh: return Apply(Function::kGeluTanh, x);
    case Function::kSilu: return Apply(Function::kSilu, x);
    default: return x;
  }
  // clang-format on
}

// `i` and `channel` count packs.
template <class Pack>
EPFORGE_DEVICE void StoreFinished(const Finish& a, int64_t i, int64_t channel,
                                  const Floats<Pack>& sums) {
  const Floats<Pack> x = Plus<Pack>(Plus<Pack>(sums, a.bias, channel), a.residual, i);
  const auto finished = [&](int lane) {
    return Clamp(Activated(a.activation, x.at[lane]), a.low, a.high);
  };
  StorePack<Pack>(a.y, i, EachLane<Pack>(finished));
}

template <class Pack>
EPFORGE_DEVICE void Run(const Finish& a) {
  const int64_t i = ThreadIndex();
  int64_t first = i * kLanes<Pack>;
  if (first >= a.count) return;
  StoreFinished<Pack>(a, i, Split(first, a.channels) / kLanes<Pack>, LoadPack<Pack>(a.y, i));
}

}  // namespace epforge::cuda
