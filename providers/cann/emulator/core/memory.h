// Device memory and pinned host memory. Everything here needs the process's lock.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace cann_emulator {

// The owner of pinned memory, in place of a device.
constexpr int kHost = -1;
// Reads as NaN in every floating type, and as -1 in the signed ones.
constexpr int kPoison = 0xFF;

struct Range {
  uintptr_t address = 0;
  size_t size = 0;

  bool Overlaps(const Range& other) const {
    return size != 0 && other.size != 0 && address < other.address + other.size &&
           other.address < address + size;
  }
};

// Keeps the bytes in place while a kernel uses them, even if another thread frees them.
using Bytes = std::shared_ptr<std::byte>;

void* Allocate(int owner, size_t size);
void Free(int owner, const void* pointer);
// Makes the device's memory unusable. It still counts as live, since it was never freed.
void LoseMemory(int device);

bool IsDeviceAddress(uintptr_t address);
bool IsPinned(uintptr_t address);
// How many bytes its allocation has from `address` on, which is 0 outside any.
size_t BytesFrom(uintptr_t address);

// The bytes behind a range. It is a violation with `code` unless they lie in one live allocation
// of `owner`.
Bytes Resolve(Range range, int owner, const char* what, int code);

}  // namespace cann_emulator
