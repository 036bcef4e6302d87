#include "exec/storage.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

namespace epforge {
namespace {

constexpr size_t kSmallestSizeStep = 512;
constexpr size_t kHugePage = 2 << 20;

class HostStorage final : public Storage {
 public:
  bool IsOnDevice() const override { return false; }
  std::unique_ptr<Binding> Bind() override { return nullptr; }
  void Copy(Buffer to, Buffer from, size_t bytes) override {
    if (bytes > 0 && to.data != from.data) std::memcpy(to.data, from.data, bytes);
  }

 private:
  void* Allocate(size_t bytes) override { return AllocateOnHost(bytes); }
  void Free(void* data, size_t) noexcept override { std::free(data); }
};

}  // namespace

size_t SizeClass(size_t bytes) {
  size_t step = kSmallestSizeStep;
  while (step <= bytes / 8) step *= 2;
  return (bytes + step - 1) / step * step;
}

void BlockReleaser::operator()(char* data) const noexcept { storage->Free(data, bytes); }

Block Storage::Take(size_t bytes) {
  return bytes == 0 ? nullptr : Block(static_cast<char*>(Allocate(bytes)), {this, bytes});
}

std::unique_ptr<Storage> CreateHostStorage() { return std::make_unique<HostStorage>(); }

void* AllocateOnHost(size_t bytes) {
  // Huge pages are filled sooner, and a layer's weights are too large for the TLB without them.
  const bool huge = bytes >= kHugePage;
  void* data = nullptr;
  if (posix_memalign(&data, huge ? kHugePage : kHostAlignment, bytes) != 0) {
    throw OutOfMemory(Text("the host has no memory for ", bytes, " more bytes"));
  }
  if (huge) madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return data;
}

}  // namespace epforge
