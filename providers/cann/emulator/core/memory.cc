#include "core/memory.h"

#include <cstdlib>
#include <cstring>

#include "core/call.h"
#include "core/handles.h"
#include "core/settings.h"

namespace cann_emulator {
namespace {

// No process can map these, so the host faults on a device pointer. None is ever reused.
constexpr uintptr_t kFirstHandle = 0x00D0'0000'0000'0000;
constexpr uintptr_t kFirstDeviceAddress = 0x00DE'0000'0000'0000;
constexpr size_t kDeviceAlignment = 512;
constexpr size_t kHostAlignment = 64;

struct Block {
  int owner;
  size_t size;
  // Null once the device has been reset.
  Bytes bytes;
};

struct Memory {
  std::map<uintptr_t, Block> blocks;
  uintptr_t next_address = kFirstDeviceAddress;
  uintptr_t next_handle = kFirstHandle;
};

std::string BytesCounter(int device) { return "live.device_bytes." + std::to_string(device); }

void CountBlock(const Block& block, int64_t sign) {
  const int64_t bytes = sign * static_cast<int64_t>(block.size);
  const bool is_host = block.owner == kHost;
  Count(is_host ? "live.host_blocks" : "live.device_blocks", sign);
  Count(is_host ? "live.host_bytes" : "live.device_bytes", bytes);
  if (!is_host) Count(BytesCounter(block.owner), bytes);
}

const std::pair<const uintptr_t, Block>* FindBlock(uintptr_t address) {
  const auto& blocks = Immortal<Memory>().blocks;
  auto found = blocks.upper_bound(address);
  if (found == blocks.begin()) return nullptr;
  --found;
  return address - found->first < found->second.size ? &*found : nullptr;
}

std::string OwnerName(int owner) {
  return owner == kHost ? "the host" : "device " + std::to_string(owner);
}

}  // namespace

void* NewHandle() { return reinterpret_cast<void*>(Immortal<Memory>().next_handle += 16); }

void* Allocate(int owner, size_t size) {
  RequireParameter(size != 0, "cannot allocate 0 bytes");
  const int64_t used = owner == kHost ? 0 : TheProcess().counters[BytesCounter(owner)];
  const int64_t left = owner == kHost ? INT64_MAX : TheSettings().memory_limit - used;
  void* storage = nullptr;
  if (left < 0 || size > static_cast<size_t>(left) ||
      posix_memalign(&storage, kHostAlignment, size) != 0) {
    Decline(ACL_ERROR_RT_MEMORY_ALLOCATION, "%s has no room for %zu bytes",
            OwnerName(owner).c_str(), size);
  }
  std::memset(storage, kPoison, size);
  const Block block{owner, size, Bytes(static_cast<std::byte*>(storage), std::free)};

  Memory& memory = Immortal<Memory>();
  uintptr_t address = reinterpret_cast<uintptr_t>(storage);
  if (owner != kHost) {
    address = memory.next_address;
    // The gap keeps an overrun out of the next block.
    memory.next_address += (size / kDeviceAlignment + 2) * kDeviceAlignment;
  }
  memory.blocks.emplace(address, block);
  Count(owner == kHost ? "host_allocations" : "allocations");
  CountBlock(block, 1);
  return reinterpret_cast<void*>(address);
}

void Free(int owner, const void* pointer) {
  RequireParameter(pointer != nullptr, "cannot free null");
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  const Bytes bytes = Resolve({address, 1}, owner, "the pointer", ACL_ERROR_INVALID_PARAM);
  const auto& [start, block] = *FindBlock(address);
  RequireParameter(start == address, "the pointer is not the start of its allocation");
  // Only the host can read what it has freed; any use of freed device memory is refused.
  if (owner == kHost) std::memset(bytes.get(), kPoison, block.size);
  CountBlock(block, -1);
  Immortal<Memory>().blocks.erase(address);
}

void LoseMemory(int device) {
  for (auto& [address, block] : Immortal<Memory>().blocks) {
    if (block.owner == device) block.bytes.reset();
  }
}

bool IsDeviceAddress(uintptr_t address) {
  return address >= kFirstDeviceAddress && address < Immortal<Memory>().next_address;
}

bool IsPinned(uintptr_t address) {
  return !IsDeviceAddress(address) && FindBlock(address) != nullptr;
}

size_t BytesFrom(uintptr_t address) {
  const auto* found = FindBlock(address);
  return found == nullptr ? 0 : found->first + found->second.size - address;
}

Bytes Resolve(Range range, int owner, const char* what, int code) {
  const auto* found = FindBlock(range.address);
  if (found == nullptr) {
    const bool was_freed = owner == kHost || IsDeviceAddress(range.address);
    Violate(code, "%s %s", what,
            was_freed ? "was freed, or lies outside its allocation" : "is not device memory");
  }
  const auto& [start, block] = *found;
  if (block.owner != owner) {
    Violate(code, "%s belongs to %s, not to %s", what, OwnerName(block.owner).c_str(),
            OwnerName(owner).c_str());
  }
  if (!block.bytes) Violate(code, "%s was lost when its device was released", what);
  const size_t offset = range.address - start;
  if (range.size > block.size - offset) {
    Violate(code, "%s needs %zu bytes, but its allocation has only %zu from there", what,
            range.size, block.size - offset);
  }
  return Bytes(block.bytes, block.bytes.get() + offset);
}

}  // namespace cann_emulator
