#pragma once

#include "transfers.h"
#include "tuning/settings.h"

namespace epforge::cuda {

// Its user has bound the device, except when it is destroyed.
class CudaStream final : public Stream {
 public:
  CudaStream(std::shared_ptr<Gpu> gpu, std::shared_ptr<Settings> settings);
  ~CudaStream() override;

  std::unique_ptr<PreparedKernel> Prepare(const Operation& operation) override;
  bool QueueCopy(void* to, const void* from, size_t bytes) override;
  bool QueueTransfer(Buffer to, Buffer from, size_t bytes) override;
  void Synchronize() override;
  std::unique_ptr<Capture> Record(const std::function<void()>& launches) override;

  Gpu& gpu() const { return *gpu_; }
  CUstream handle() const { return stream_; }
  Settings& settings() const { return *settings_; }
  // Made on first use, which is never in a capture, because a real run comes before each.
  cudnnHandle_t cudnn();
  cublasLtHandle_t cublas();

  // As `Record`, but it fails where that gives up.
  std::unique_ptr<Capture> RecordGraph(const std::function<void()>& launches);

 private:
  const std::shared_ptr<Gpu> gpu_;
  const std::shared_ptr<Settings> settings_;
  CUstream stream_ = nullptr;
  std::optional<Transfers> transfers_{std::in_place, *gpu_};
  cudnnHandle_t cudnn_ = nullptr;
  cublasLtHandle_t cublas_ = nullptr;
  bool has_new_handle_ = false;
  int failed_captures_ = 0;
};

}  // namespace epforge::cuda
