#include "exec/storage.h"

#ifdef _WIN32
#include <malloc.h>
#else
#include <sys/mman.h>
#endif

#include <cstdlib>
#include <cstring>

namespace epforge {
namespace {

constexpr size_t kSmallestSizeStep = 512;

#ifdef _WIN32
void* AllocateAligned(size_t bytes) { return _aligned_malloc(bytes, kHostAlignment); }
void FreeAligned(void* data) { _aligned_free(data); }
#else
void* AllocateAligned(size_t bytes) {
  // Huge pages are filled sooner, and a layer's weights are too large for the TLB without them.
  constexpr size_t kHugePage = 2 << 20;
  const bool huge = bytes >= kHugePage;
  void* data = nullptr;
  if (posix_memalign(&data, huge ? kHugePage : kHostAlignment, bytes) != 0) return nullptr;
  if (huge) madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return data;
}
void FreeAligned(void* data) { std::free(data); }
#endif

class HostStorage final : public Storage {
 public:
  bool IsOnDevice() const override { return false; }
  std::unique_ptr<Binding> Bind() override { return nullptr; }
  void Copy(Buffer to, Buffer from, size_t bytes) override {
    if (bytes > 0 && to.data != from.data) std::memcpy(to.data, from.data, bytes);
  }

 private:
  void* Allocate(size_t bytes) override { return AllocateOnHost(bytes); }
  void Free(void* data, size_t) noexcept override { FreeOnHost(data); }
};

}  // namespace

size_t SizeClass(size_t bytes) {
  size_t step = kSmallestSizeStep;
  while (step <= bytes / 8) step *= 2;
  return (bytes + step - 1) / step * step;
}

void BlockReleaser::operator()(char* data) const noexcept { storage->Free(data, bytes); }

Block Storage::Take(size_t bytes) {
  if (bytes == 0) return nullptr;
  const auto take = [&] { return Block(static_cast<char*>(Allocate(bytes)), {this, bytes}); };
  const uint64_t before = loan_events_;
  try {
    return take();
  } catch (const Error&) {
    if (before % 2 == 0 && loan_events_ == before) throw;
  }
  const std::lock_guard lock(loan_mutex_);
  return take();
}

std::unique_ptr<Storage> CreateHostStorage() { return std::make_unique<HostStorage>(); }

void* AllocateOnHost(size_t bytes) {
  void* data = AllocateAligned(bytes);
  if (!data) throw OutOfMemory(Text("the host has no memory for ", bytes, " more bytes"));
  return data;
}

void FreeOnHost(void* data) noexcept { FreeAligned(data); }

}  // namespace epforge
