#include "transfers.h"

#include <cstring>

namespace epforge::cuda {
namespace {

// Enough for one token's logits with the largest vocabularies.
constexpr size_t kStagingBytes = size_t{2} << 20;
constexpr size_t kAlignment = 256;

}  // namespace

Transfers::~Transfers() {
  if (staging_) gpu_.Release([&] { CALL_NVIDIA(cuMemFreeHost, staging_); });
}

bool Transfers::Queue(Buffer to, Buffer from, size_t bytes, CUstream stream) {
  if (bytes > kStagingBytes - used_) return false;
  if (!staging_) CALL_NVIDIA(cuMemHostAlloc, &staging_, kStagingBytes, 0);
  char* staged = static_cast<char*>(staging_) + used_;
  used_ += (bytes + kAlignment - 1) / kAlignment * kAlignment;
  if (to.on_device) {
    std::memcpy(staged, from.data, bytes);
    CALL_NVIDIA(cuMemcpyHtoDAsync, OnDevice(to.data), staged, bytes, stream);
  } else {
    CALL_NVIDIA(cuMemcpyDtoHAsync, staged, OnDevice(from.data), bytes, stream);
    downloads_.push_back({to.data, staged, bytes});
  }
  return true;
}

void Transfers::Finish(CUstream stream) {
  const CUresult status = Nvidia().cuStreamSynchronize(stream);
  if (status == CUDA_SUCCESS) {
    for (const Download& each : downloads_) std::memcpy(each.to, each.staged, each.bytes);
    used_ = 0;
  }
  // Also after a failure, since their targets end with the run.
  downloads_.clear();
  CheckStatus("cuStreamSynchronize", status);
}

}  // namespace epforge::cuda
