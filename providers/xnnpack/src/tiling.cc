#include "tiling.h"

#include "x86/microkernels.h"

namespace epforge::xnnpack {
namespace {

// This block and the next fit in the second cache.
constexpr size_t kBlockBytes = 128 << 10;
// A call that reads fewer weights than this spends much of its time on starting.
constexpr size_t kBytesPerCall = 64 << 10;
constexpr size_t kMinRowsPerPart = 64;
constexpr size_t kTasksPerThread = 8;

bool HasOurFloats(const PackedColumns& columns) { return !columns.integers && x86::Floats(); }

size_t PanelsAtOnce(const PackedColumns& columns) {
  if (columns.integers) return x86::Integers() ? x86::Integers()->panels_at_once : 1;
  return HasOurFloats(columns) ? x86::Floats()->panels_at_once : 1;
}

}  // namespace

Tiling::Tiling(size_t rows, size_t tile_rows, const PackedColumns& columns, size_t threads)
    : rows_(rows),
      tile_rows_(tile_rows),
      columns_(columns),
      strip_(columns.panel * PanelsAtOnce(columns)),
      strips_(CeilDivide(columns.count, strip_)) {
  const size_t bytes = columns.count * columns.bytes_per_column;
  size_t for_cache = CeilDivide(bytes, kBlockBytes);
  if (columns.integers && x86::Integers()) {
    for_cache = std::min(for_cache, CeilDivide(columns.count, x86::Integers()->columns_per_copy));
  }
  if (HasOurFloats(columns)) tile_rows_ *= CeilDivide(kBytesPerCall, bytes);
  row_tiles_ = CeilDivide(rows, tile_rows_);

  const size_t wanted = threads == 1 ? 1 : threads * kTasksPerThread;
  blocks_ = std::min(strips_, std::max(for_cache, CeilDivide(wanted, row_tiles_)));
  // The next layer then finds most of its rows in the same core's cache.
  parts_ = rows >= threads * kMinRowsPerPart && row_tiles_ >= threads ? threads : 1;
  bands_ = parts_ * std::min(row_tiles_ / parts_, CeilDivide(wanted, blocks_ * parts_));
}

}  // namespace epforge::xnnpack
