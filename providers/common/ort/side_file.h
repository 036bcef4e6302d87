// The file that holds a compiled model's data beside the model.
#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>

namespace epforge {

using Path = std::filesystem::path;
using OpenFile = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

// The file is named after its content, so that no compilation needs the name of another's. It
// replaces nothing, and nothing is left of it unless it is published.
class SideFileWriter {
 public:
  // The file's path is `stem`, its checksum and an extension.
  explicit SideFileWriter(Path stem);
  SideFileWriter(const SideFileWriter&) = delete;
  ~SideFileWriter();

  void Write(const void* data, size_t bytes);
  // Gives the file's name. Fails if something with another content has that name.
  std::string Close(uint64_t checksum);
  // Gives the closed file that name.
  void Publish();

 private:
  const Path stem_;
  const Path draft_;
  Path path_;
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
