#include "gpu.h"

#include <algorithm>
#include <cstring>

#include "device/process.h"
#include "graph/log.h"

// What nvcc made of kernels/kernels.cu.
extern const unsigned char epforge_cuda_kernels[];

namespace epforge::cuda {
namespace {

constexpr size_t kStagingBytes = size_t{4} << 20;
// The GPU fetches one piece while the host stages the next.
constexpr size_t kPieceBytes = size_t{256} << 10;

// Pushing and popping leaves the thread with whichever context it had, or with none.
struct ContextScope final : Runtime::Binding {
  explicit ContextScope(CUcontext context) { CALL_NVIDIA(cuCtxPushCurrent, context); }
  ~ContextScope() override {
    CUcontext popped = nullptr;
    LoggingFailure([&] { CALL_NVIDIA(cuCtxPopCurrent, &popped); });
  }
};

}  // namespace

Gpu::~Gpu() {
  if (!context_ || CannotRelease()) return;
  if (staging_) Release([&] { CALL_NVIDIA(cuMemFreeHost, staging_); });
  if (copy_stream_) Release([&] { CALL_NVIDIA(cuStreamDestroy, copy_stream_); });
  if (module_) Release([&] { CALL_NVIDIA(cuModuleUnload, module_); });
  LoggingFailure([&] { CALL_NVIDIA(cuDevicePrimaryCtxRelease, device_); });
}

std::unique_ptr<Runtime::Binding> Gpu::Bind() {
  RequireOriginalProcess();
  const std::lock_guard lock(mutex_);
  if (!context_) {
    CUcontext context = nullptr;
    CALL_NVIDIA(cuDevicePrimaryCtxRetain, &context, device_);
    context_ = context;
  }
  return std::make_unique<ContextScope>(context_);
}

void Gpu::Release(const std::function<void()>& release) noexcept {
  if (CannotRelease()) return;
  LoggingFailure([&] {
    const auto binding = Bind();
    release();
  });
}

void* Gpu::Allocate(size_t bytes) {
  const auto binding = Bind();
  CUdeviceptr data = 0;
  CheckStatus(Text("cuMemAlloc of ", bytes, " bytes"), Nvidia().cuMemAlloc(&data, bytes));
  return reinterpret_cast<void*>(data);
}

void Gpu::Free(void* data) noexcept {
  Release([data] { CALL_NVIDIA(cuMemFree, OnDevice(data)); });
}

// Not on the default stream: there a copy may return early, and would join other threads' work.
void Gpu::Copy(Buffer to, Buffer from, size_t bytes) {
  const auto binding = Bind();
  const std::lock_guard lock(copy_mutex_);
  if (!copy_stream_) CALL_NVIDIA(cuStreamCreate, &copy_stream_, CU_STREAM_NON_BLOCKING);
  if (to.on_device && from.on_device) {
    CALL_NVIDIA(cuMemcpyDtoDAsync, OnDevice(to.data), OnDevice(from.data), bytes, copy_stream_);
    return CALL_NVIDIA(cuStreamSynchronize, copy_stream_);
  }
  if (!staging_) CALL_NVIDIA(cuMemHostAlloc, &staging_, kStagingBytes, 0);
  for (size_t done = 0; done < bytes; done += kStagingBytes) {
    const size_t size = std::min(bytes - done, kStagingBytes);
    char* target = static_cast<char*>(to.data) + done;
    const char* source = static_cast<const char*>(from.data) + done;
    if (to.on_device) {
      Upload(target, source, size);
    } else {
      CALL_NVIDIA(cuMemcpyDtoHAsync, staging_, OnDevice(source), size, copy_stream_);
    }
    CALL_NVIDIA(cuStreamSynchronize, copy_stream_);
    if (!to.on_device) std::memcpy(target, staging_, size);
  }
}

void Gpu::Upload(char* to, const char* from, size_t bytes) {
  for (size_t done = 0; done < bytes; done += kPieceBytes) {
    const size_t size = std::min(bytes - done, kPieceBytes);
    void* piece = std::memcpy(static_cast<char*>(staging_) + done, from + done, size);
    CALL_NVIDIA(cuMemcpyHtoDAsync, OnDevice(to + done), piece, size, copy_stream_);
  }
}

void Gpu::LoadKernels() {
  const std::lock_guard lock(mutex_);
  if (!module_) CALL_NVIDIA(cuModuleLoadData, &module_, epforge_cuda_kernels);
}

CUfunction Gpu::FindKernel(const std::string& name) {
  const std::lock_guard lock(mutex_);
  CUfunction& kernel = kernels_[name];
  if (!kernel) CALL_NVIDIA(cuModuleGetFunction, &kernel, module_, name.c_str());
  return kernel;
}

}  // namespace epforge::cuda
