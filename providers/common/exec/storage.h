// The memory that a session holds for itself: weights, arenas and workspaces.
#pragma once

#include <atomic>
#include <mutex>

#include "kernel.h"

namespace epforge {

// Rounds up by at most a quarter, so that similar sizes can reuse one block.
size_t SizeClass(size_t bytes);

class Storage;

struct BlockReleaser {
  Storage* storage = nullptr;
  size_t bytes = 0;
  void operator()(char* data) const noexcept;
};

using Block = std::unique_ptr<char, BlockReleaser>;

inline size_t SizeOf(const Block& block) { return block ? block.get_deleter().bytes : 0; }

// On the host or on a device. Any thread may call it, and it outlives its blocks.
class Storage {
 public:
  // While it lives, the thread's calls need not each select the device.
  struct Binding {
    virtual ~Binding() = default;
  };

  // While it lives, its thread may hold memory that no run needs. Another thread that finds too
  // little waits for its end, and tries again.
  class Loan {
   public:
    explicit Loan(Storage& storage) : storage_(storage), lock_(storage.loan_mutex_) {
      ++storage_.loan_events_;
    }
    ~Loan() { ++storage_.loan_events_; }

   private:
    Storage& storage_;
    const std::lock_guard<std::recursive_mutex> lock_;
  };

  virtual ~Storage() = default;
  virtual bool IsOnDevice() const = 0;
  virtual std::unique_ptr<Binding> Bind() = 0;
  // Returns when it is done. It does nothing for no bytes, or for one address.
  virtual void Copy(Buffer to, Buffer from, size_t bytes) = 0;

  // Null for no bytes.
  Block Take(size_t bytes);
  Buffer At(void* address) const { return {address, IsOnDevice()}; }

 private:
  friend struct BlockReleaser;
  virtual void* Allocate(size_t bytes) = 0;
  virtual void Free(void* data, size_t bytes) noexcept = 0;

  std::recursive_mutex loan_mutex_;
  // Counts the beginnings and the ends, so it is odd during a loan.
  std::atomic<uint64_t> loan_events_{0};
};

// The greatest `MemoryRules::alignment` that the host's memory has.
inline constexpr size_t kHostAlignment = 64;

std::unique_ptr<Storage> CreateHostStorage();
// Throws `OutOfMemory`. The memory is not cleared, and `FreeOnHost` releases it.
void* AllocateOnHost(size_t bytes);
void FreeOnHost(void* data) noexcept;

}  // namespace epforge
