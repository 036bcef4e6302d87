// Allocating and copying.

#include <cstring>

#include "core/settings.h"
#include "core/stream.h"

namespace cann_emulator {
namespace {

constexpr size_t kAsyncCopyAlignment = 64;

// One end of a copy.
struct End {
  Access access;
  // Host memory that the runtime does not know.
  bool is_pageable;

  Bytes Find() const {
    if (!is_pageable) {
      return Resolve(access.range, access.owner, access.what, ACL_ERROR_INVALID_PARAM);
    }
    return Bytes(Bytes(), reinterpret_cast<std::byte*>(access.range.address));
  }
};

End CheckEnd(const char* what, const void* pointer, size_t count, bool is_on_device) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  if (pointer == nullptr) Violate(ACL_ERROR_INVALID_PARAM, "%s is null", what);
  // Where the chip is its own host, CANN takes every kind of copy for one within the device.
  if (TheSettings().chip.is_own_host) is_on_device = IsDeviceAddress(address);
  if (!is_on_device && IsDeviceAddress(address)) {
    Violate(ACL_ERROR_INVALID_PARAM, "%s is device memory, but the kind says host", what);
  }
  const End end{{what, {address, count}, is_on_device ? CurrentContext().device : kHost},
                !is_on_device && !IsPinned(address)};
  end.Find();
  return end;
}

struct Transfer {
  End to;
  End from;
  aclrtMemcpyKind kind;

  void Record() const {
    static constexpr const char* kDirections[] = {"host_to_host", "host_to_device",
                                                  "device_to_host", "device_to_device"};
    Count(std::string("copies.") + kDirections[kind]);
    Count(std::string("bytes.") + kDirections[kind], static_cast<int64_t>(to.access.range.size));
  }

  void RunNow() const { std::memcpy(to.Find().get(), from.Find().get(), to.access.range.size); }
};

Transfer CheckTransfer(void* to, size_t capacity, const void* from, size_t count,
                       aclrtMemcpyKind kind) {
  CurrentContext();
  RequireParameter(static_cast<unsigned>(kind) <= ACL_MEMCPY_DEVICE_TO_DEVICE, "no such kind");
  RequireParameter(count != 0, "cannot copy 0 bytes");
  RequireParameter(count <= capacity, "count is more than destMax");
  const bool is_within = kind == ACL_MEMCPY_DEVICE_TO_DEVICE;
  const Transfer transfer{
      CheckEnd("the destination", to, count, is_within || kind == ACL_MEMCPY_HOST_TO_DEVICE),
      CheckEnd("the source", from, count, is_within || kind == ACL_MEMCPY_DEVICE_TO_HOST), kind};
  RequireParameter(!transfer.to.access.range.Overlaps(transfer.from.access.range),
                   "the destination overlaps the source");
  return transfer;
}

}  // namespace

extern "C" {

aclError aclrtGetRunMode(aclrtRunMode* mode) {
  return Call(__func__, ACL_ERROR_INTERNAL_ERROR, [&] {
    RequireInitialized();
    RequireParameter(mode != nullptr, "runMode is null");
    *mode = TheSettings().chip.is_own_host ? ACL_DEVICE : ACL_HOST;
  });
}

aclError aclrtMalloc(void** pointer, size_t size, aclrtMemMallocPolicy) {
  return Call(__func__, ACL_ERROR_RT_MEMORY_ALLOCATION, [&] {
    RequireParameter(pointer != nullptr, "devPtr is null");
    *pointer = Allocate(CurrentContext().device, size);
  });
}

aclError aclrtFree(void* pointer) {
  return ReleasingCall(__func__, ACL_ERROR_INTERNAL_ERROR,
                       [&](bool) { Free(CurrentContext().device, pointer); });
}

aclError aclrtMallocHost(void** pointer, size_t size) {
  return Call(__func__, ACL_ERROR_RT_MEMORY_ALLOCATION, [&] {
    CurrentContext();
    RequireParameter(pointer != nullptr, "hostPtr is null");
    *pointer = Allocate(kHost, size);
  });
}

aclError aclrtFreeHost(void* pointer) {
  return ReleasingCall(__func__, ACL_ERROR_INTERNAL_ERROR, [&](bool) {
    CurrentContext();
    Free(kHost, pointer);
  });
}

aclError aclrtMemcpy(void* to, size_t capacity, const void* from, size_t count,
                     aclrtMemcpyKind kind) {
  return Call(__func__, ACL_ERROR_INTERNAL_ERROR, [&] {
    const Transfer transfer = CheckTransfer(to, capacity, from, count, kind);
    ForbidDuringCapture(kForbiddenInCapture, "a synchronous copy", /*heed_global=*/true);
    transfer.Record();
    transfer.RunNow();
  });
}

aclError aclrtMemcpyAsync(void* to, size_t capacity, const void* from, size_t count,
                          aclrtMemcpyKind kind, aclrtStream handle) {
  return Call(__func__, ACL_ERROR_INTERNAL_ERROR, [&] {
    const std::shared_ptr<Stream> stream = FindStream(handle);
    const Transfer transfer = CheckTransfer(to, capacity, from, count, kind);
    if (kind == ACL_MEMCPY_HOST_TO_HOST) {
      Violate(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "a copy within the host cannot be asynchronous");
    }
    const uintptr_t both = transfer.to.access.range.address | transfer.from.access.range.address;
    if (kind == ACL_MEMCPY_DEVICE_TO_DEVICE && both % kAsyncCopyAlignment != 0) {
      Violate(ACL_ERROR_RT_ADDR_UNALIGNED, "both addresses must be aligned to 64 bytes");
    }
    if (transfer.to.is_pageable || transfer.from.is_pageable) {
      if (stream->capture) {
        stream->capture->is_invalidated = true;
        Violate(kForbiddenInCapture, "only pinned host memory can be copied during a capture");
      }
      ForbidDuringCapture(kForbiddenInCapture, "copying pageable memory", /*heed_global=*/true);
      Count("synchronizations");
      Drain(*stream);
      transfer.RunNow();
    } else {
      const auto copy = [count](const std::vector<Bytes>& ends) {
        std::memcpy(ends[0].get(), ends[1].get(), count);
      };
      Enqueue(*stream, {"aclrtMemcpyAsync", {transfer.to.access, transfer.from.access}, {}, copy});
    }
    transfer.Record();
  });
}

}  // extern "C"
}  // namespace cann_emulator
