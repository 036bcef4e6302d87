#include "bytes.h"

#include <xnnpack.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "exec/storage.h"

namespace epforge::xnnpack {

Bytes::Bytes(size_t size)
    : data_(AllocateOnHost(size + XNN_EXTRA_BYTES), FreeOnHost), size_(size) {}

Bytes::Bytes(const void* content, size_t size) : Bytes(size) {
  if (size > 0) std::memcpy(data(), content, size);
}

char* Slabs::Take(size_t size) {
  constexpr size_t kLargestSlab = 32 << 20;
  size = (size + kHostAlignment - 1) / kHostAlignment * kHostAlignment;
  total_ += size;
  if (slabs_.empty() || used_ + size > slabs_.back().size()) {
    slabs_.emplace_back(std::max(size, std::min(total_, kLargestSlab)));
    used_ = 0;
  }
  return slabs_.back().data() + std::exchange(used_, used_ + size);
}

}  // namespace epforge::xnnpack
