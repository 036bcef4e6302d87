#include "bytes.h"

#include <xnnpack.h>

#include <cstring>

#include "exec/storage.h"

namespace epforge::xnnpack {

Bytes::Bytes(size_t size) : data_(AllocateOnHost(size + XNN_EXTRA_BYTES), std::free), size_(size) {}

Bytes::Bytes(const void* content, size_t size) : Bytes(size) {
  if (size > 0) std::memcpy(data(), content, size);
}

}  // namespace epforge::xnnpack
