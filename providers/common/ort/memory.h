// Device memory as ORT handles it: allocators, and copies to and from the host.
#pragma once

#include "backend.h"
#include "ort/api.h"

namespace epforge {

using Devices = std::vector<std::shared_ptr<Device>>;

Owned<OrtMemoryInfo> CreateMemoryInfo(const Device& device);

// `memory` is that of one of `devices`.
OrtAllocator* CreateAllocator(const Devices& devices, const OrtMemoryInfo* memory);
void DestroyAllocator(OrtAllocator* allocator);

// While it lives, this thread's allocations get at least this many bytes. A cache that grows can
// then reuse the blocks of earlier tokens.
struct Reservation {
  explicit Reservation(size_t bytes);
  Reservation(const Reservation&) = delete;
  ~Reservation();
};

// ORT releases it.
OrtDataTransferImpl* CreateDataTransfer(Devices devices);

// A tensor's memory. It fails unless that is the host's or `device_id`'s.
Buffer BufferOf(const OrtValue* value, int device_id);

}  // namespace epforge
