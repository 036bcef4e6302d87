// Numbers, texts and lists within a record. Both processors that epforge supports are
// little-endian, so a number is its bytes.
#pragma once

#include <cstring>

#include "compiled/archive.h"

namespace epforge {

class Encoder {
 public:
  void Integer(int64_t number) { Raw(&number, sizeof number); }
  // For a string or a vector.
  template <class Items>
  void List(const Items& items) {
    Integer(items.size());
    Raw(items.data(), items.size() * sizeof items[0]);
  }
  void Word(std::string_view text) { List(text); }
  void Raw(const void* data, size_t bytes) {
    if (bytes > 0) bytes_.append(static_cast<const char*>(data), bytes);
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

inline int64_t InRange(int64_t number, int64_t least, int64_t most) {
  if (number < least || number > most) FailDamaged("the number ", number, " is out of range");
  return number;
}

// It fails rather than read past the end.
class Decoder {
 public:
  explicit Decoder(std::string bytes) : bytes_(std::move(bytes)) {}

  template <class T>
  T Plain() {
    T item;
    std::memcpy(&item, Raw(sizeof item), sizeof item);
    return item;
  }
  int64_t Integer() { return Plain<int64_t>(); }
  int64_t Integer(int64_t least, int64_t most) { return InRange(Integer(), least, most); }
  bool Flag() { return Integer(0, 1); }
  // Of items that follow, each with at least so many bytes.
  size_t Count(size_t item_bytes = sizeof(int64_t)) {
    return Integer(0, (bytes_.size() - used_) / item_bytes);
  }
  template <class T>
  std::vector<T> List() {
    std::vector<T> items(Count(sizeof(T)));
    for (T& item : items) item = Plain<T>();
    return items;
  }
  std::string Word() {
    const size_t count = Count(1);
    return {Raw(count), count};
  }
  const char* Raw(size_t bytes) {
    if (bytes > bytes_.size() - used_) FailDamaged("a record ends too soon");
    used_ += bytes;
    return bytes_.data() + used_ - bytes;
  }
  void Finish() const {
    if (used_ < bytes_.size()) FailDamaged("a record goes on behind its end");
  }

 private:
  const std::string bytes_;
  size_t used_ = 0;
};

}  // namespace epforge
