// XNNPACK's float matrix product, called tile by tile, for what a subgraph cannot fuse with it.
#pragma once

#include "tiling.h"

struct xnn_gemm_config;

namespace epforge::xnnpack {

// The smallest in one of XNNPACK's tables that takes this many rows.
template <class Entry>
auto MicrokernelFor(const Entry* table, size_t rows) {
  for (table += rows - 1; !table->function[0];) ++table;
  return table->function[0];
}

// Rows of `depth` elements, times weights that have `columns` columns.
class Product {
 public:
  Product(size_t depth, size_t columns);

  size_t tile_rows() const;
  // Whether a panel is its biases, and then simply a row for each step of the depth.
  bool HasPlainPanels() const;
  size_t panel() const { return layout_.panel; }
  size_t packed_bytes() const { return RoundUp(layout_.count, panel()) * layout_.bytes_per_column; }
  PackedColumns Columns(const void* packed) const;

  // Packs `count` columns, from the start of a panel on. `weights` has a row for each.
  void Pack(const float* weights, size_t first, size_t count, void* packed) const;
  // Packs all columns, from a matrix that has a row for each step of the depth.
  void PackTransposed(const float* weights, void* packed) const;

  // `input` and `output` are whole, contiguous matrices.
  void Multiply(Tile tile, const float* input, const void* packed, float* output) const;

 private:
  const xnn_gemm_config& config_;
  const size_t depth_;
  const PackedColumns layout_;
};

}  // namespace epforge::xnnpack
