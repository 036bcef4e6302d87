#pragma once

#include "device/pool.h"

namespace epforge {

// On the device memory that a session holds for itself: weights, arenas and workspaces.
struct MemoryLimit {
  uint64_t bytes = UINT64_MAX;
  // The provider option that sets it.
  const char* option = "";

  static MemoryLimit Take(Options& options, const char* option) {
    return {options.TakeNumber(option).value_or(UINT64_MAX), option};
  }
};

struct DeviceSettings {
  MemoryLimit memory_limit;
  // Whether a plan's launches are recorded after its second run, and replayed from then on.
  bool capture = false;
};

std::unique_ptr<Backend> CreateDeviceBackend(std::shared_ptr<Pool> pool,
                                             std::unique_ptr<Kernels> kernels,
                                             DeviceSettings settings);

}  // namespace epforge
