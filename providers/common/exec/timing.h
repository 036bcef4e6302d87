// Times each kernel of a run, for a profiler.
#pragma once

#include <chrono>

#include "kernel.h"

namespace epforge {

using Clock = std::chrono::steady_clock;

struct KernelRun {
  const Op& op;
  Clock::time_point start;
  Clock::time_point end;
  std::optional<VendorCalls> calls;
  std::string_view choice;
};

class Timekeeper {
 public:
  virtual void Add(const KernelRun& run) = 0;

 protected:
  ~Timekeeper() = default;
};

// While it lives, this thread's runs wait for each kernel and replay no capture, unless `keeper` is
// null.
class Timing {
 public:
  explicit Timing(Timekeeper* keeper) { keeper_ = keeper; }
  Timing(const Timing&) = delete;
  ~Timing() { keeper_ = nullptr; }

  static Timekeeper* Keeper() { return keeper_; }

 private:
  static inline thread_local Timekeeper* keeper_ = nullptr;
};

}  // namespace epforge
