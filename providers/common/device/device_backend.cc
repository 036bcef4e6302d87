#include "device/device_backend.h"

#include <atomic>

#include "exec/executor.h"

namespace epforge {
namespace {

// Each has an arena of its own, and a few streams fill a device.
constexpr size_t kRunsAtOnce = 4;

class DeviceStorage final : public Storage {
 public:
  DeviceStorage(std::shared_ptr<Pool> pool, MemoryLimit limit)
      : pool_(std::move(pool)), limit_(limit) {
    pool_->OpenSession();
  }
  ~DeviceStorage() override { pool_->CloseSession(); }

  bool IsOnDevice() const override { return true; }
  std::unique_ptr<Binding> Bind() override { return pool_->runtime().Bind(); }
  void Copy(Buffer to, Buffer from, size_t bytes) override { pool_->Copy(to, from, bytes); }

 private:
  void* Allocate(size_t bytes) override {
    const uint64_t before = used_.fetch_add(bytes);
    try {
      if (before + bytes > limit_.bytes) {
        Fail("the session holds ", before, " bytes of device memory and needs ", bytes,
             " more, which is past its ", limit_.option, " of ", limit_.bytes,
             ". Raise the limit, or use smaller inputs");
      }
      return pool_->AllocateDirectly(bytes);
    } catch (...) {
      used_ -= bytes;
      throw;
    }
  }

  void Free(void* data, size_t bytes) noexcept override {
    pool_->runtime().Free(data);
    used_ -= bytes;
  }

  const std::shared_ptr<Pool> pool_;
  const MemoryLimit limit_;
  std::atomic<uint64_t> used_{0};
};

}  // namespace

std::unique_ptr<Backend> CreateDeviceBackend(std::shared_ptr<Pool> pool,
                                             std::unique_ptr<Kernels> kernels,
                                             DeviceSettings settings) {
  return CreateExecutor(std::make_unique<DeviceStorage>(std::move(pool), settings.memory_limit),
                        std::move(kernels), {kRunsAtOnce, settings.capture});
}

}  // namespace epforge
