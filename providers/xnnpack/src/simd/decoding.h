// The loops that a decoder spends its time in. decoding.cc is compiled once for each instruction
// set, and here a dot product of bytes makes another one.
#pragma once

#include <cstddef>
#include <cstdint>

namespace epforge::xnnpack {

inline constexpr size_t kBlockPanel = 16;
// A float product with one row waits for memory, and a core reads a third faster from several
// places at once than from one. So it takes up to this many panels together.
inline constexpr size_t kMaxStreams = 4;
// How many rows the product with rounded inputs takes in one call.
inline constexpr size_t kMaxRoundedRows = 32;

// Weights that are quantised in blocks, in panels of 16 columns. For each block, a panel has its
// columns' scales, any zero points, and then steps of four bytes for each column. With 4 bits, a
// step's low halves are four neighbours in the depth, and its high halves the next four.
struct BlockLayout {
  size_t bits;
  size_t size;
  size_t blocks;
  bool has_zero_points;
  // How many inputs are rounded with one scale: 16 or 32.
  size_t group;
  size_t header_bytes;
  size_t block_bytes;
};

// A rounded row has this in front of each group's bytes.
struct GroupHeader {
  // NaN if the group has a NaN or an infinity.
  float scale;
  // Of the bytes.
  float sum;
};

struct Weighed {
  float greatest;
  // Of the exponentials, which are taken from the greatest.
  float sum;
};

struct DecodingKernels {
  // For floats in XNNPACK's panels of 8 or 16 columns, each with a row of biases in front.
  void (*row_product)(const float* row, size_t depth, const float* panels, size_t panel,
                      size_t count, float* y);

  // Their rows fill whole blocks. A product gives 16 results for each row.
  void (*round_row)(const float* x, size_t count, size_t group, char* rounded);
  void (*rounded_product)(const BlockLayout&, const char* panel, const char* rows, size_t row_bytes,
                          size_t count, float* y);
  void (*float_product)(const BlockLayout&, const char* panel, const float* row, float* y);
  // Gives a row of 16 floats for each step of the depth.
  void (*dequantize_panel)(const BlockLayout&, const char* panel, float* weights);

  // The dot product of each query with each key, in a row of `keys` for each query.
  void (*score)(const float* queries, size_t rows, const float* key_rows, size_t keys, size_t depth,
                float* scores);
  // Softmax of a part of a row. It gives zeros if all are minus infinity.
  Weighed (*weigh)(float* scores, size_t count);
  void (*mix)(const float* weights, size_t rows, const float* values, size_t keys, size_t width,
              float* y);

  void (*from_float16)(const uint16_t* x, float* y, size_t count);
  void (*to_float16)(const float* x, uint16_t* y, size_t count);
};

extern const DecodingKernels kBaselineDecoding, kAvx2Decoding, kAvx512Decoding, kVnniDecoding,
    kDotDecoding;

// The best that this CPU runs.
const DecodingKernels& Decoding();

}  // namespace epforge::xnnpack
