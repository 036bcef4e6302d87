// The one executor. It makes a backend of a vendor's kernels, for the host and for devices alike.
#pragma once

#include "exec/storage.h"

namespace epforge {

struct ExecutorSettings {
  // Each has a stream and an arena of its own. Further threads wait.
  size_t runs_at_once;
  // Whether a plan's launches are recorded after its second run, and replayed from then on.
  bool capture = false;
};

std::unique_ptr<Backend> CreateExecutor(std::unique_ptr<Storage> storage,
                                        std::unique_ptr<Kernels> kernels,
                                        ExecutorSettings settings);

}  // namespace epforge
