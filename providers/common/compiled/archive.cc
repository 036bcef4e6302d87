#include "compiled/archive.h"

#include <algorithm>
#include <cstring>

#include "compiled/checksum.h"

namespace epforge {
namespace {

constexpr size_t kTagBytes = 4;
constexpr size_t kHeadBytes = kTagBytes + sizeof(uint64_t);
// A piece is summed while it is still in the cache.
constexpr uint64_t kPieceBytes = 256 << 10;
constexpr uint64_t kMaxTextBytes = 1 << 30;
constexpr char kEnd[] = "DONE";

bool IsOptional(const std::string& tag) { return tag[0] >= 'a' && tag[0] <= 'z'; }

}  // namespace

ArchiveWriter::ArchiveWriter(Sink sink) : sink_(std::move(sink)) {
  std::string start(kArchiveMagic);
  start.append(reinterpret_cast<const char*>(&kArchiveVersion), sizeof kArchiveVersion);
  Write(start.data(), start.size());
  seal_.checksum = Checksum(start.data(), start.size(), 0);
}

void ArchiveWriter::Write(const void* data, size_t bytes) {
  seal_.bytes += bytes;
  if (seal_.bytes > kMaxArchiveBytes) {
    Fail("A compiled model can have at most ", kMaxArchiveBytes >> 30, " GiB.");
  }
  sink_(data, bytes);
}

void ArchiveWriter::Put(Tag tag, const void* data, size_t bytes) {
  const auto add = [&](const char* piece, size_t size) {
    Write(piece, size);
    seal_.checksum = Checksum(piece, size, seal_.checksum);
  };
  const uint64_t size = bytes;
  char head[kHeadBytes];
  std::memcpy(head, tag, kTagBytes);
  std::memcpy(head + kTagBytes, &size, sizeof size);
  add(head, sizeof head);
  for (uint64_t done = 0; done < size; done += kPieceBytes) {
    add(static_cast<const char*>(data) + done, std::min(kPieceBytes, size - done));
  }
  Write(&seal_.checksum, sizeof seal_.checksum);
}

Seal ArchiveWriter::Finish() {
  Put(kEnd, nullptr, 0);
  return seal_;
}

ArchiveReader::ArchiveReader(Source source, uint64_t bytes, Seal seal)
    : source_(std::move(source)), seal_(seal), left_(bytes) {
  if (bytes > kMaxArchiveBytes) FailDamaged("its data has over ", kMaxArchiveBytes >> 30, " GiB");
  if (bytes != seal.bytes) {
    FailDamaged("its data has ", bytes, " bytes, and should have ", std::to_string(seal.bytes));
  }
  uint32_t version = 0;
  char start[kArchiveMagic.size() + sizeof version];
  Read(start, sizeof start);
  if (std::string_view(start, kArchiveMagic.size()) != kArchiveMagic) {
    FailDamaged("its data does not begin as epforge's does");
  }
  std::memcpy(&version, start + kArchiveMagic.size(), sizeof version);
  if (version == 0 || version > kArchiveVersion) FailUnknown("the format ", version);
  checksum_ = Checksum(start, sizeof start, 0);
}

void ArchiveReader::Read(void* data, size_t bytes) {
  if (bytes > left_) FailDamaged("its data ends too soon");
  source_(data, bytes);
  left_ -= bytes;
}

void ArchiveReader::ReadHead() {
  char head[kHeadBytes];
  Read(head, sizeof head);
  checksum_ = Checksum(head, sizeof head, checksum_);
  tag_.assign(head, kTagBytes);
  std::memcpy(&size_, head + kTagBytes, sizeof size_);
  if (size_ > left_) FailDamaged("a record is longer than the data");
}

void ArchiveReader::ReadBody(char* data) {
  std::vector<char> spare(data ? 0 : std::min(kPieceBytes, size_));
  for (uint64_t done = 0; done < size_; done += kPieceBytes) {
    char* const piece = data ? data + done : spare.data();
    const size_t bytes = std::min(kPieceBytes, size_ - done);
    Read(piece, bytes);
    checksum_ = Checksum(piece, bytes, checksum_);
  }
  uint64_t stated = 0;
  Read(&stated, sizeof stated);
  if (stated != checksum_) FailDamaged("a checksum does not match");
  tag_.clear();
}

bool ArchiveReader::IsAt(Tag tag) {
  if (tag_.empty()) ReadHead();
  // While it looks for one optional record, it leaves the others for whoever knows them.
  while (tag_ != tag && IsOptional(tag_) && !IsOptional(tag)) {
    ReadBody(nullptr);
    ReadHead();
  }
  return tag_ == tag;
}

void ArchiveReader::Seek(Tag tag) {
  if (IsAt(tag)) return;
  ReadBody(nullptr);  // Tells damage from a later release's record.
  FailUnknown("another record in the place of ", tag);
}

void ArchiveReader::Expect(Tag tag, size_t bytes) {
  Seek(tag);
  if (size_ != bytes) FailDamaged("the record ", tag, " has ", size_, " bytes, and not ", bytes);
}

void ArchiveReader::Take(Tag tag, void* data, size_t bytes) {
  Expect(tag, bytes);
  ReadBody(static_cast<char*>(data));
}

std::string ArchiveReader::TakeText(Tag tag) {
  Seek(tag);
  if (size_ > kMaxTextBytes) FailDamaged("the record ", tag, " has over 1 GiB");
  std::string text(size_, '\0');
  ReadBody(text.data());
  return text;
}

void ArchiveReader::Finish() {
  Take(kEnd, nullptr, 0);
  if (left_ > 0) FailDamaged("its data goes on behind its end");
  if (checksum_ != seal_.checksum) FailDamaged("its data is that of another compilation");
}

}  // namespace epforge
