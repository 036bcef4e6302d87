#pragma once

#include "device/context.h"

namespace epforge {

// What a session's partitions share.
struct DeviceSession {
  DeviceSession(std::shared_ptr<Pool> pool, std::unique_ptr<Kernels> vendor_kernels,
                MemoryLimit limit, bool captures)
      : budget(std::move(pool), limit),
        kernels(std::move(vendor_kernels)),
        contexts(budget, *kernels),
        capture(captures) {}

  Budget budget;
  const std::unique_ptr<Kernels> kernels;
  ContextPool contexts;
  const bool capture;
  // The model's constants, by their number and by whether they are stored with axis 1 last. Only
  // loading a partition adds to them, and no run comes before that.
  std::map<std::pair<int, bool>, void*> weights;
  std::vector<Block> weight_blocks;
};

// Values whose content never changes, in device memory.
struct Constants {
  // Holds those that the session did not have.
  Block block;
  // For each value; null for those that are not here.
  std::vector<void*> addresses;
  // For each value, whether it is stored with axis 1 last.
  std::vector<bool> channels_last;
};

// Uploads what the device reads, the host knows, and neither `earlier` nor the session holds. The
// result has the addresses of all three.
Constants UploadConstants(const Graph& graph, DeviceSession& session,
                          const Constants& earlier = {});

// `session` and `weights` outlive the plan.
std::unique_ptr<Plan> CreateDevicePlan(DeviceSession& session, const Constants& weights,
                                       std::shared_ptr<const Graph> graph);

}  // namespace epforge
