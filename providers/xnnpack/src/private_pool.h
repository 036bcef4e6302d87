// The threads that the option intra_op_num_threads asks for.
#pragma once

#include <atomic>

#include "backend.h"

namespace epforge::xnnpack {

class PrivatePool {
 public:
  // The caller of a loop is one of `threads`.
  explicit PrivatePool(size_t threads);
  ~PrivatePool();

  // Threads do not survive a fork, so a child's first call starts its own.
  const Workers& workers();

 private:
  class Crew;

  const size_t threads_;
  std::atomic<Crew*> crew_;
};

}  // namespace epforge::xnnpack
