#pragma once

#include <mutex>

#include "device/runtime.h"
#include "status.h"

namespace epforge::cann {

// Starts ACL, unless another library in the process already has.
void InitializeAcl();

// One NPU. It is opened on first use, since every registration lists all of a host's devices.
class Npu final : public Runtime {
 public:
  explicit Npu(int id) : id_(id) {}

  int id() const { return id_; }

  std::unique_ptr<Binding> Bind() override;
  void* Allocate(size_t bytes) override;
  void Free(void* data) noexcept override;
  void Copy(Buffer to, Buffer from, size_t bytes) override;

  // For destructors: runs `release` in the device's context, and logs any failure.
  void Release(const std::function<void()>& release) noexcept;

 private:
  class Scope;

  void Open();

  const int id_;
  std::mutex mutex_;
  aclrtContext context_ = nullptr;
};

}  // namespace epforge::cann
