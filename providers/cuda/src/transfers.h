#pragma once

#include "gpu.h"

namespace epforge::cuda {

// A run's small copies between the host and the GPU. They go through pinned memory on the run's own
// stream, and so need no wait of their own.
class Transfers {
 public:
  explicit Transfers(Gpu& gpu) : gpu_(gpu) {}
  Transfers(const Transfers&) = delete;
  Transfers& operator=(const Transfers&) = delete;
  ~Transfers();

  // False if there is no room left for it.
  bool Queue(Buffer to, Buffer from, size_t bytes, CUstream stream);
  // Waits for the stream, and hands over what has come from the GPU.
  void Finish(CUstream stream);

 private:
  struct Download {
    void* to;
    const char* staged;
    size_t bytes;
  };

  Gpu& gpu_;
  void* staging_ = nullptr;
  size_t used_ = 0;
  std::vector<Download> downloads_;
};

}  // namespace epforge::cuda
