// Launches a call again with the executor of its first launch, which spares CANN's first phase.
#pragma once

#include "kernels/call.h"

namespace epforge::cann {

class Repetition {
 public:
  // The call outlives it.
  explicit Repetition(const AnyCall& call) : call_(call) {}
  Repetition(const Repetition&) = delete;
  ~Repetition();

  // Where CANN does not let the executor be kept, each launch makes a new one.
  void Run(Launch& launch);

 private:
  void RunFirst(Launch& launch);
  void Drop();

  const AnyCall& call_;
  bool is_refused_ = false;
  // Null unless `prepared_` has a repeatable executor, which reads these.
  std::unique_ptr<Arguments> arguments_;
  Prepared prepared_;
};

}  // namespace epforge::cann
