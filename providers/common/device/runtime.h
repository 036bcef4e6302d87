// What an accelerator's vendor supplies: a `Runtime` for each device, and the `Kernels` of kernel.h
// for each session. `CreateDeviceBackend` builds a backend from the two.
#pragma once

#include "exec/storage.h"

namespace epforge {

// One device. Any thread may call it.
class Runtime {
 public:
  using Binding = Storage::Binding;

  virtual ~Runtime() = default;
  virtual std::unique_ptr<Binding> Bind() = 0;
  // Throws `OutOfMemory` when the device is full. The memory has the alignment that kernels ask
  // for.
  virtual void* Allocate(size_t bytes) = 0;
  virtual void Free(void* data) noexcept = 0;
  // Returns when it is done, and waits for no stream.
  virtual void Copy(Buffer to, Buffer from, size_t bytes) = 0;
};

}  // namespace epforge
