#include "layers/product.h"

#include <cmath>

#include "xnnpack/config.h"

namespace epforge::xnnpack {

// Each panel begins with a row of biases.
Product::Product(size_t depth, size_t columns)
    : config_(*xnn_init_f32_gemm_config()),
      depth_(depth),
      layout_{nullptr, columns,
              (1 + RoundUp(depth, 1 << (config_.log2_kr + config_.log2_sr))) * sizeof(float),
              config_.nr} {}

size_t Product::tile_rows() const { return config_.mr; }

bool Product::HasPlainPanels() const { return config_.log2_kr + config_.log2_sr == 0; }

PackedColumns Product::Columns(const void* packed) const {
  PackedColumns columns = layout_;
  columns.data = packed;
  return columns;
}

void Product::Pack(const float* weights, size_t first, size_t count, void* packed) const {
  char* start = static_cast<char*>(packed) + first * layout_.bytes_per_column;
  std::fill_n(start, RoundUp(count, panel()) * layout_.bytes_per_column, 0);
  config_.pack_gemm_goi(1, count, depth_, config_.nr, 1 << config_.log2_kr, 1 << config_.log2_sr,
                        weights, nullptr, nullptr, start, 0, nullptr);
}

void Product::PackTransposed(const float* weights, void* packed) const {
  std::fill_n(static_cast<char*>(packed), packed_bytes(), 0);
  config_.pack_gemm_gio(1, layout_.count, depth_, config_.nr, 1 << config_.log2_kr,
                        1 << config_.log2_sr, layout_.count, weights, nullptr, nullptr, packed, 0,
                        nullptr);
}

void Product::Multiply(Tile tile, const float* input, const void* packed, float* output) const {
  const auto kernel = MicrokernelFor(config_.minmax.gemm, std::min(tile.rows, tile_rows()));
  xnn_f32_minmax_params bounds;
  config_.init.f32(&bounds, -INFINITY, INFINITY);
  const size_t columns = layout_.count;
  kernel(tile.rows, tile.columns, depth_ * sizeof(float), input + tile.row * depth_,
         depth_ * sizeof(float), Columns(packed).At(tile.column),
         output + tile.row * columns + tile.column, columns * sizeof(float),
         panel() * sizeof(float), &bounds);
}

}  // namespace epforge::xnnpack
