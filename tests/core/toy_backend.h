// A backend for the executor whose kernels are the kinds' own evaluation.
#pragma once

#include "kernel.h"

namespace epforge {

struct ToyCounts {
  int prepared = 0;
  int packed = 0;
};

// It refuses `lacking` with `cause`. It packs the second input of an Add, if that is a weight.
std::shared_ptr<Backend> CreateToyBackend(KindSet lacking, Cause cause, ToyCounts& counts);

inline constexpr MemoryRules kToyRules{16, 4, 1};

}  // namespace epforge
