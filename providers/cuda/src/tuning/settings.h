#pragma once

#include <atomic>
#include <chrono>
#include <string>

#include "options.h"

namespace epforge::cuda {

inline constexpr uint64_t kMaxExtraBytes = uint64_t{256} << 20;

// What decides how a session's operations are computed. Its streams share one.
struct Settings {
  // Takes the options that it knows. The libraries are loaded.
  Settings(Options& options, const std::string& gpu, uint64_t memory_limit, bool captures);

  // Whether float32 products may round their operands to TensorFloat-32.
  const bool tf32;
  const bool captures;
  // The name of the candidate to take wherever it is suitable, or nothing.
  const std::string forced;
  // Whether a choice may come from a measurement, also from another session's.
  const bool tunes;
  // How much more scratch memory than by the fixed rules such a choice may need.
  const size_t extra_bytes;
  // All that a choice depends on, beside its operation.
  const std::string circumstances;
  // What is left of the session's time for tuning.
  std::atomic<std::chrono::nanoseconds::rep> budget;
};

}  // namespace epforge::cuda
