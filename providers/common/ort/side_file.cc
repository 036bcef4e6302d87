#include "ort/side_file.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>

#include "compiled/archive.h"

namespace epforge {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void FailOn(const char* action, const Path& path, const std::string& reason) {
  throw NamedError(
      Text("Cannot ", action, " the compiled model's file '", path.u8string(), "': ", reason, "."));
}

OpenFile Open(const Path& path, bool writes) {
#ifdef _WIN32
  return {_wfopen(path.c_str(), writes ? L"wb" : L"rb"), std::fclose};
#else
  return {std::fopen(path.c_str(), writes ? "wbx" : "rb"), std::fclose};
#endif
}

OpenFile OpenToRead(const Path& path) {
  OpenFile file = Open(path, /*writes=*/false);
  if (!file) FailOn("read", path, std::strerror(errno));
  return file;
}

// Also by a link that leads nowhere.
bool IsTaken(const Path& path) {
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  if (!fs::status_known(status)) FailOn("write", path, error.message());
  return fs::exists(status);
}

// A link does not count, because it may lead out of the model's folder.
bool IsCopyOf(const Path& path, const Path& original) {
  if (!fs::is_regular_file(fs::symlink_status(path))) return false;
  if (fs::file_size(path) != fs::file_size(original)) return false;
  const auto next_piece = [](const OpenFile& file) {
    std::string piece(256 << 10, '\0');
    piece.resize(std::fread(piece.data(), 1, piece.size(), file.get()));
    return piece;
  };
  const OpenFile first = OpenToRead(path);
  const OpenFile second = OpenToRead(original);
  while (true) {
    const std::string piece = next_piece(first);
    if (piece != next_piece(second)) return false;
    if (piece.empty()) return true;
  }
}

std::string Hexadecimal(uint64_t number) {
  std::string digits;
  for (int shift = 60; shift >= 0; shift -= 4) digits += "0123456789abcdef"[number >> shift & 15];
  return digits;
}

Path DraftOf(Path path) {
  static std::atomic<int> count;
  return path += Text(".", getpid(), "-", ++count, ".part");
}

bool IsInside(const Path& path, const Path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

Path Locate(const Path& model, const std::string& name) {
  const auto is_control = [](unsigned char c) { return c < ' '; };
  if (name.empty() || std::any_of(name.begin(), name.end(), is_control)) {
    FailDamaged("it does not name its side file");
  }
  const Path given = fs::u8path(name);
  const Path folder = fs::absolute(model).parent_path();
  const auto refuse = [&] {
    throw NamedError(Text("The compiled model names the file '", name, "', which is not inside ",
                          "its folder '", folder.u8string(), "'. Keep the two together."));
  };
  if (given.has_root_path() || std::count(given.begin(), given.end(), Path(".."))) refuse();

  std::error_code error;
  const Path real = fs::canonical(folder / given, error);
  if (error) FailOn("read", folder / given, error.message() + ". Keep it beside the model");
  // A download cache may hold both files in one folder, and show them through links in another.
  if (!IsInside(real, fs::canonical(folder)) &&
      !IsInside(real, fs::weakly_canonical(fs::absolute(model)).parent_path())) {
    refuse();
  }
  if (!fs::is_regular_file(real)) FailOn("read", folder / given, "it is not a file");
  return real;
}

}  // namespace

SideFileWriter::SideFileWriter(Path stem)
    : stem_(std::move(stem)), draft_(DraftOf(stem_)), file_(Open(draft_, /*writes=*/true)) {
  if (!file_) FailOn("write", draft_, std::strerror(errno));
}

SideFileWriter::~SideFileWriter() {
  file_.reset();
  std::error_code error;
  fs::remove(draft_, error);
}

void SideFileWriter::Write(const void* data, size_t bytes) {
  if (std::fwrite(data, 1, bytes, file_.get()) != bytes) {
    FailOn("write", draft_, std::strerror(errno));
  }
}

std::string SideFileWriter::Close(uint64_t checksum) {
  path_ = Path(stem_) += Text("_", Hexadecimal(checksum), ".bin");
  if (std::fclose(file_.release()) != 0) FailOn("write", path_, std::strerror(errno));
  if (IsTaken(path_) && !IsCopyOf(path_, draft_)) {
    FailOn("write", path_, "something else has that name. Move it, or name the model differently");
  }
  return path_.filename().u8string();
}

void SideFileWriter::Publish() {
  if (IsTaken(path_)) return;  // The same compilation was made before.
  std::error_code error;
  fs::rename(draft_, path_, error);
  if (error) FailOn("write", path_, error.message());
}

SideFileReader::SideFileReader(const Path& model, const std::string& name)
    : path_(Locate(model, name)), file_(OpenToRead(path_)), size_(fs::file_size(path_)) {}

void SideFileReader::Read(void* data, size_t bytes) {
  if (std::fread(data, 1, bytes, file_.get()) == bytes) return;
  FailOn("read", path_, std::ferror(file_.get()) ? std::strerror(errno) : "it ends too soon");
}

}  // namespace epforge
