#include "exec/mapped.h"

#ifdef __linux__
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <vector>
#endif

namespace epforge {

#ifdef __linux__
void ReleaseMappedPages(const void* data, size_t bytes) {
  constexpr size_t kLeastBytes = 256 << 10;
  if (bytes < kLeastBytes) return;
  const size_t page = sysconf(_SC_PAGESIZE);
  const auto address = reinterpret_cast<uintptr_t>(data);
  const size_t first = (address + page - 1) / page;
  std::vector<uint64_t> entries((address + bytes) / page - first);

  const int file = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  const ssize_t size = entries.size() * sizeof(uint64_t);
  const bool has_entries = pread(file, entries.data(), size, first * sizeof(uint64_t)) == size;
  close(file);

  // Any page but a file's own, such as one that was written to, would lose its content.
  const auto is_of_file = [](uint64_t entry) { return (entry >> 61 & 1) != 0; };
  if (!has_entries || !std::all_of(entries.begin(), entries.end(), is_of_file)) return;
  madvise(reinterpret_cast<void*>(first * page), entries.size() * page, MADV_DONTNEED);
}
#else
void ReleaseMappedPages(const void*, size_t) {}
#endif

}  // namespace epforge
