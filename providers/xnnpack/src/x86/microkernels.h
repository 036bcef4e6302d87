// Matrix microkernels for x86. They have XNNPACK's signatures, read what XNNPACK packs, and take
// the place of its own in its tables. Those do not prefetch the next weights. With AVX2's sixteen
// registers, GCC also keeps some of their sums in memory, which halves their speed. And those for
// SSE, which also serve all products with few columns, clamp a NaN to their lower bound.
#pragma once

#include <cstddef>
#include <cstdint>

struct xnn_qd8_quantization_params;

namespace epforge::xnnpack::x86 {

inline constexpr size_t kPanel = 16;
inline constexpr size_t kFloatRows = 6;
// The most products of bytes that one sum may have, with each tap padded to a multiple of 4.
inline constexpr size_t kMaxIntegerDepth = 1 << 15;

// Depths and strides are in bytes. A row's panels must be adjacent: `panel_stride` may be ignored.
using Gemm = void(size_t rows, size_t columns, size_t depth, const void* a, size_t a_stride,
                  const void* weights, void* c, size_t c_stride, size_t panel_stride,
                  const void* params);
using DynamicGemm = void(size_t rows, size_t columns, size_t depth, const void* a, size_t a_stride,
                         const void* weights, void* c, size_t c_stride, size_t panel_stride,
                         const void* params, const xnn_qd8_quantization_params* row_params);
// For each tap of a window, `pointers` has a whole tile of rows. All but `zero` lie `offset`
// further on.
using IndirectGemm = void(size_t rows, size_t columns, size_t depth, size_t pointer_bytes,
                          const void** pointers, const void* weights, void* c, size_t c_stride,
                          size_t panel_stride, size_t offset, const void* zero, const void* params);

// These take any number of rows in one call.
struct FloatMicrokernels {
  Gemm* gemm;
  IndirectGemm* indirect_gemm;
  size_t panels_at_once;
};

// How a layer's input is quantised: in each run, with 0 at the lowest byte, or in any other way.
enum class Inputs { kDynamic, kFromZero, kOther };

// Must be done once to what XNNPACK has packed. `depth` is padded.
using PanelAdapter = void(char* packed, size_t panels, size_t depth, Inputs inputs);

struct IntegerMicrokernels {
  Gemm* gemm;
  IndirectGemm* indirect_gemm;
  DynamicGemm* dynamic_gemm;
  PanelAdapter* adapt_panels;
  size_t rows;
  size_t panels_at_once;
  // A call copies its rows, which is cheap beside this many columns.
  size_t columns_per_copy;
};

extern const FloatMicrokernels kSse2Floats, kAvxFloats, kAvx2Floats, kAvx512Floats;
extern const IntegerMicrokernels kAvx2Integers, kVnniIntegers;
PanelAdapter AdaptPanelsToAvx2, AdaptPanelsToVnni;

// It gives what XNNPACK's scalar packing does, into memory that is cleared.
void PackIntegerTaps(size_t groups, size_t columns, size_t taps, size_t channels, size_t panel,
                     size_t depth_step, size_t shuffle, const void* weights, const void* bias,
                     const void* scales, void* packed, size_t extra_bytes, const void* params);

// Those for this processor, or null where XNNPACK's stay.
const FloatMicrokernels* Floats();
const IntegerMicrokernels* Integers();
// Whether bytes are multiplied by ours, without an instruction for dot products.
bool HasSlowIntegers();

// Call it once, before any weights are packed. On other processors, it makes XNNPACK's own float
// microkernels sum deep products in blocks.
void InstallMicrokernels();

}  // namespace epforge::xnnpack::x86
