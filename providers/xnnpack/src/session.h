// What the partitions of one session share.
#pragma once

#include "lease_pool.h"
#include "private_pool.h"
#include "shared_weights.h"

namespace epforge::xnnpack {

struct Session {
  Session(size_t private_threads, bool allows_winograd);

  const bool winograd;
  // Null where the session's own pool does the work.
  const std::unique_ptr<PrivatePool> pool;
  // At least as many as the pool has.
  const size_t threads;
  // One for each run at a time. It grows to what the largest plan needs.
  LeasePool<Bytes> arenas;
  SharedWeights weights;
};

}  // namespace epforge::xnnpack
