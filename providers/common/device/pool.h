#pragma once

#include <mutex>
#include <unordered_map>

#include "device/runtime.h"

namespace epforge {

// A device's memory as ORT sees it. While a session is open, freed blocks are kept for reuse.
class Pool final : public DeviceMemory {
 public:
  explicit Pool(std::shared_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {}

  void* Allocate(size_t bytes) override;
  void Free(void* data) noexcept override;
  void Copy(Buffer to, Buffer from, size_t bytes) override;

  Runtime& runtime() { return *runtime_; }
  // For memory that is not pooled. Idle blocks make room for it when the device is full.
  void* AllocateDirectly(size_t bytes);

  void OpenSession();
  void CloseSession() noexcept;

 private:
  struct IdleBlock {
    void* data;
    size_t bytes;
  };

  // Frees the oldest idle blocks until at most `bytes` remain. The caller holds the lock.
  void Trim(size_t bytes) noexcept;

  const std::shared_ptr<Runtime> runtime_;
  std::mutex mutex_;
  std::unordered_map<void*, size_t> lent_;
  std::vector<IdleBlock> idle_;
  size_t lent_bytes_ = 0;
  size_t peak_lent_bytes_ = 0;
  size_t idle_bytes_ = 0;
  int sessions_ = 0;
};

}  // namespace epforge
