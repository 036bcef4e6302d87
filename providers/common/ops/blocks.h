#pragma once

#include "graph/graph.h"

namespace epforge {

// Reads weights that are quantised in blocks, while their partition is loaded. They have a row for
// each of the product's columns.
class BlockReader {
 public:
  // `first` is the input that has the bytes. The scales and any zero points follow it.
  BlockReader(const Graph& graph, const Op& op, size_t first = 1);

  const Blocks& form() const { return form_; }
  int64_t rows() const { return scales_.size() / form_.PerRow(); }
  bool has_zero_points() const { return zero_points_ != nullptr; }

  const uint8_t* Bytes(int64_t row, int64_t block = 0) const {
    return bytes_ + (row * form_.PerRow() + block) * (form_.size * form_.bits / 8);
  }
  // Of the bytes of a row or a block.
  int Level(const uint8_t* bytes, int64_t index) const {
    return form_.bits == 8 ? bytes[index] : bytes[index / 2] >> index % 2 * 4 & 15;
  }
  float Scale(int64_t row, int64_t block) const { return scales_[row * form_.PerRow() + block]; }
  float ZeroPoint(int64_t row, int64_t block) const {
    return zero_points_ ? zero_points_[row * form_.PerRow() + block] : 1 << (form_.bits - 1);
  }

 private:
  const Blocks form_;
  const uint8_t* const bytes_;
  const float* const zero_points_;
  std::vector<float> scales_;
};

// All that a BlockMatMul's constants depend on, but for the bytes. It suits `Packing::form`.
std::string FormOfBlocks(const Graph& graph, const Op& op);

}  // namespace epforge
