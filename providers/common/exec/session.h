// What the partitions of one session share.
#pragma once

#include "exec/context.h"
#include "exec/executor.h"
#include "exec/weights.h"

namespace epforge {

// Each member needs those before it, also while it is destroyed.
struct Session {
  Session(std::unique_ptr<Storage> memory, std::unique_ptr<Kernels> vendor_kernels,
          ExecutorSettings settings)
      : capture(settings.capture),
        storage(std::move(memory)),
        kernels(std::move(vendor_kernels)),
        rules(kernels->Rules()),
        weights(*storage, *kernels),
        contexts(*storage, *kernels, settings.runs_at_once) {}

  const bool capture;
  const std::unique_ptr<Storage> storage;
  const std::unique_ptr<Kernels> kernels;
  const MemoryRules rules;
  SessionWeights weights;
  ContextPool contexts;
};

}  // namespace epforge
