// The container of a compiled model: a row of records, each under a checksum that also covers all
// before it. docs/compiled-models.md describes the format.
#pragma once

#include <functional>

#include "graph/error.h"

namespace epforge {

inline constexpr std::string_view kArchiveMagic{"epforge\x1a", 8};
// A release opens all versions up to its own.
inline constexpr uint32_t kArchiveVersion = 1;
inline constexpr uint64_t kMaxArchiveBytes = uint64_t{256} << 30;

// Four letters that say what a record holds. If the first is a small letter, the model also works
// without the record, so a release that does not know it passes over it.
using Tag = const char (&)[5];

// For a compiled model that is sound, and that this session cannot use.
template <class... Parts>
[[noreturn, gnu::cold]] void FailUnsuited(const Parts&... parts) {
  throw NamedError(
      Text("The compiled model ", parts..., ". Compile it again from the original model."));
}

template <class... Parts>
[[noreturn, gnu::cold]] void FailDamaged(const Parts&... parts) {
  FailUnsuited("is damaged: ", parts...);
}

// For something that a later release may have written.
template <class... Parts>
[[noreturn, gnu::cold]] void FailUnknown(const Parts&... parts) {
  FailUnsuited("has ", parts..., ", which this release of the provider does not know");
}

// Tells an archive from any other.
struct Seal {
  uint64_t bytes = 0;
  uint64_t checksum = 0;
};

class ArchiveWriter {
 public:
  using Sink = std::function<void(const void* data, size_t bytes)>;

  explicit ArchiveWriter(Sink sink);

  void Put(Tag tag, const void* data, size_t bytes);
  // For a string or a vector.
  template <class List>
  void Put(Tag tag, const List& list) {
    Put(tag, list.data(), list.size() * sizeof list[0]);
  }
  Seal Finish();

 private:
  void Write(const void* data, size_t bytes);

  const Sink sink_;
  Seal seal_;
};

// It gives out no record that has not passed its checksum.
class ArchiveReader {
 public:
  using Source = std::function<void(void* data, size_t bytes)>;

  // `source` has so many `bytes`, and the model says that they have this `seal`.
  ArchiveReader(Source source, uint64_t bytes, Seal seal);

  // Whether this record comes next. An optional one that is not asked for is passed over.
  bool IsAt(Tag tag);
  // Fails unless this record comes next, with that size. Call it before allocating the room.
  void Expect(Tag tag, size_t bytes);
  void Take(Tag tag, void* data, size_t bytes);
  // For a description, whose size the reader cannot know.
  std::string TakeText(Tag tag);
  template <class T>
  std::vector<T> TakeList(Tag tag, size_t count) {
    Expect(tag, count * sizeof(T));
    std::vector<T> list(count);
    Take(tag, list.data(), count * sizeof(T));
    return list;
  }
  // Fails unless all has been read, and the seal is the model's.
  void Finish();

 private:
  void Read(void* data, size_t bytes);
  void ReadHead();
  // Null `data` only checks it.
  void ReadBody(char* data);
  void Seek(Tag tag);

  const Source source_;
  const Seal seal_;
  uint64_t left_;
  uint64_t checksum_ = 0;
  // Of the next record, once its head has been read.
  std::string tag_;
  uint64_t size_ = 0;
};

}  // namespace epforge
