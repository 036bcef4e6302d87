#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace epforge::xnnpack {

// Aligned memory, not cleared, with room behind it for what XNNPACK reads past a tensor's end.
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(size_t size);
  Bytes(const void* content, size_t size);

  size_t size() const { return size_; }
  template <class T = char>
  T* data() const {
    return static_cast<T*>(data_.get());
  }

 private:
  std::unique_ptr<void, void (*)(void*)> data_{nullptr, nullptr};
  size_t size_ = 0;
};

// Memory for many small weights. Side by side they get huge pages, and each prefetches the next.
class Slabs {
 public:
  // Aligned and not cleared. It lasts as long as this does.
  char* Take(size_t size);

 private:
  std::vector<Bytes> slabs_;
  size_t used_ = 0;
  size_t total_ = 0;
};

}  // namespace epforge::xnnpack
