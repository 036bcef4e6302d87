#pragma once

#include <map>
#include <mutex>

#include "device/runtime.h"
#include "status.h"

namespace epforge::cuda {

inline CUdeviceptr OnDevice(const void* data) { return reinterpret_cast<CUdeviceptr>(data); }

// One GPU, through its primary context, which it shares with CUDA's runtime and so with PyTorch. It
// is opened on first use, since every registration lists all of a host's devices.
class Gpu final : public Runtime {
 public:
  explicit Gpu(CUdevice device) : device_(device) {}
  ~Gpu() override;

  std::unique_ptr<Binding> Bind() override;
  void* Allocate(size_t bytes) override;
  void Free(void* data) noexcept override;
  void Copy(Buffer to, Buffer from, size_t bytes) override;

  // The caller has bound the device for these two.
  void LoadKernels();
  CUfunction FindKernel(const std::string& name);

  // For destructors: runs `release` in the device's context, and logs any failure.
  void Release(const std::function<void()>& release) noexcept;

  // Creating or destroying a library's handle may wait for the whole device, which would end
  // another thread's capture. So both hold this.
  std::mutex& capture_mutex() { return capture_mutex_; }
  std::mutex& tuning_mutex() { return tuning_mutex_; }

 private:
  void Upload(char* to, const char* from, size_t bytes);

  const CUdevice device_;
  std::mutex mutex_;
  CUcontext context_ = nullptr;
  CUmodule module_ = nullptr;
  std::map<std::string, CUfunction> kernels_;

  std::mutex copy_mutex_;
  CUstream copy_stream_ = nullptr;
  // Page-locked, so that the GPU reads and writes it directly.
  void* staging_ = nullptr;

  std::mutex capture_mutex_;
  std::mutex tuning_mutex_;
};

}  // namespace epforge::cuda
