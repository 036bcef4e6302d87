// The file that holds a compiled model's data beside the model.
#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>

namespace epforge {

using Path = std::filesystem::path;
using OpenFile = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

// It takes the place of an earlier side file only once it is complete, and of no other file.
class SideFileWriter {
 public:
  explicit SideFileWriter(Path path);
  SideFileWriter(const SideFileWriter&) = delete;
  ~SideFileWriter();

  void Write(const void* data, size_t bytes);
  void Commit();

 private:
  const Path path_;
  const Path draft_;
  OpenFile file_;
};

class SideFileReader {
 public:
  // `name` is as the compiled model at `model` gives it. It must stay inside that model's folder.
  SideFileReader(const Path& model, const std::string& name);

  uint64_t size() const { return size_; }
  void Read(void* data, size_t bytes);

 private:
  const Path path_;
  const OpenFile file_;
  const uint64_t size_;
};

}  // namespace epforge
