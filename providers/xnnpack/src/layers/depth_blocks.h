// Only for x86/install.cc, on the processors that keep XNNPACK's float microkernels. Those add a
// whole depth to one float, whose rounding grows with it. So each gets a wrapper, which passes a
// deep product to it in blocks and adds up the results in doubles.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "threads.h"
#include "xnnpack/config.h"
#include "xnnpack/microparams.h"

namespace epforge::xnnpack {
namespace {

// A block's weights have to be copied, which ordinary layers are spared.
constexpr size_t kMaxPlainDepth = 4096;
constexpr size_t kBlockDepth = 512;
constexpr size_t kMaxPanel = 16;
constexpr size_t kPartStride = kMaxPanel * sizeof(float);
constexpr xnn_f32_minmax_params kUnbounded{{-INFINITY, INFINITY}};

template <class Function>
struct Wrapped {
  Function function;
  size_t tile_rows;
  size_t panel;
  // Packing pads each tap to a multiple of this.
  size_t depth_step;
};

struct DeepProduct {
  size_t rows, columns, taps, depth;
  const void* weights;
  void* output;
  size_t row_stride, panel_stride;
  const void* params;
};

// Some whole taps, or a part of one, for the columns of one panel.
struct Block {
  size_t columns;
  size_t first_tap, taps;
  size_t first_byte, bytes;
  // A panel of its own, with biases of zero.
  const float* weights;
  float* result;
};

template <class Function, class Multiply>
void SumInBlocks(const Wrapped<Function>& kernel, const DeepProduct& p, const Multiply& multiply) {
  const size_t panel = kernel.panel;
  const size_t padded = RoundUp(p.depth, kernel.depth_step);
  const size_t taps_per_block = std::max<size_t>(kBlockDepth / padded, 1);
  const auto bounds = static_cast<const xnn_f32_minmax_params*>(p.params)->scalar;
  const float* w = static_cast<const float*>(p.weights);
  char* output = static_cast<char*>(p.output);
  // With room for the biases, and for a microkernel that reads ahead.
  alignas(64) float copy[(kBlockDepth + 4) * kMaxPanel] = {};
  float part[XNN_MAX_MR * kMaxPanel];
  double totals[XNN_MAX_MR * kMaxPanel];

  for (size_t first = 0; first < p.columns; first += panel, output += p.panel_stride) {
    const size_t columns = std::min(panel, p.columns - first);
    const auto each = [&](const auto& body) {
      for (size_t row = 0; row < p.rows; ++row) {
        for (size_t i = 0; i < columns; ++i) body(row, i, totals[row * kMaxPanel + i]);
      }
    };
    each([&](size_t, size_t i, double& total) { total = w[i]; });
    w += panel;
    for (size_t tap = 0; tap < p.taps; tap += taps_per_block) {
      const size_t taps = std::min(taps_per_block, p.taps - tap);
      for (size_t k = 0; k < p.depth; k += kBlockDepth) {
        const size_t floats = taps * std::min(kBlockDepth, padded - k) * panel;
        std::copy_n(w, floats, copy + panel);
        w += floats;
        const size_t bytes = std::min(kBlockDepth, p.depth - k) * sizeof(float);
        multiply(Block{columns, tap, taps, k * sizeof(float), bytes, copy, part});
        each([&](size_t row, size_t i, double& total) { total += part[row * kMaxPanel + i]; });
      }
    }
    each([&](size_t row, size_t i, double& total) {
      reinterpret_cast<float*>(output + row * p.row_stride)[i] =
          std::clamp<float>(total, bounds.min, bounds.max);
    });
  }
}

void Call(const Wrapped<xnn_gemm_ukernel_fn>& kernel, size_t rows, size_t columns, size_t bytes,
          const void* a, size_t a_stride, const void* weights, void* c, size_t c_stride,
          size_t panel_stride, const void* params) {
  const size_t depth = bytes / sizeof(float);
  if (depth <= kMaxPlainDepth) {
    return kernel.function(rows, columns, bytes, a, a_stride, weights, c, c_stride, panel_stride,
                           params);
  }
  const DeepProduct product{rows, columns, 1, depth, weights, c, c_stride, panel_stride, params};
  SumInBlocks(kernel, product, [&](const Block& b) {
    kernel.function(rows, b.columns, b.bytes, static_cast<const char*>(a) + b.first_byte, a_stride,
                    b.weights, b.result, kPartStride, kPartStride, &kUnbounded);
  });
}

void Call(const Wrapped<xnn_igemm_ukernel_fn>& kernel, size_t rows, size_t columns, size_t bytes,
          size_t pointer_bytes, const void** pointers, const void* weights, void* c,
          size_t c_stride, size_t panel_stride, size_t offset, const void* zero,
          const void* params) {
  const size_t depth = bytes / sizeof(float);
  const size_t bytes_per_tap = kernel.tile_rows * sizeof(void*);
  const size_t taps = pointer_bytes / bytes_per_tap;
  if (taps * depth <= kMaxPlainDepth) {
    return kernel.function(rows, columns, bytes, pointer_bytes, pointers, weights, c, c_stride,
                           panel_stride, offset, zero, params);
  }
  const DeepProduct product{rows, columns, taps, depth, weights, c, c_stride, panel_stride, params};
  SumInBlocks(kernel, product, [&](const Block& b) {
    kernel.function(rows, b.columns, b.bytes, b.taps * bytes_per_tap,
                    pointers + b.first_tap * kernel.tile_rows, b.weights, b.result, kPartStride,
                    kPartStride, offset + b.first_byte, zero, &kUnbounded);
  });
}

// XNNPACK's tables hold plain functions, so each microkernel needs a wrapper of its own.
template <class Function>
class Wrappers {
 public:
  // XNNPACK compares the entries for different cores, so equal microkernels share a wrapper.
  static Function For(const Wrapped<Function>& kernel) {
    if (!kernel.function) return nullptr;
    size_t slot = 0;
    while (kernels_.at(slot).function && kernels_[slot].function != kernel.function) ++slot;
    kernels_[slot] = kernel;
    return All(std::make_index_sequence<kSlots>())[slot];
  }

 private:
  // Two tables, with up to three heights of tile for each kind of core.
  static constexpr size_t kSlots = 2 * 3 * XNN_MAX_UARCH_TYPES;

  template <size_t... kEach>
  static std::array<Function, kSlots> All(std::index_sequence<kEach...>) {
    return {Entry<kEach>...};
  }

  template <size_t kSlot, class... Arguments>
  static void Entry(Arguments... arguments) {
    Call(kernels_[kSlot], arguments...);
  }

  static inline std::array<Wrapped<Function>, kSlots> kernels_{};
};

void SumDeepProductsInBlocks(xnn_gemm_config& config) {
  if (config.nr > kMaxPanel) Fail("XNNPACK's panels of ", int{config.nr}, " columns are too wide");
  const size_t depth_step = size_t{1} << (config.log2_kr + config.log2_sr);
  for (size_t rows = 1; rows <= XNN_MAX_MR; ++rows) {
    for (auto& function : config.minmax.gemm[rows - 1].function) {
      function = Wrappers<xnn_gemm_ukernel_fn>::For({function, rows, config.nr, depth_step});
    }
    for (auto& function : config.minmax.igemm[rows - 1].function) {
      function = Wrappers<xnn_igemm_ukernel_fn>::For({function, rows, config.nr, depth_step});
    }
  }
}

}  // namespace
}  // namespace epforge::xnnpack
