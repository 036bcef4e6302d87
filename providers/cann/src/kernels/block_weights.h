// Weights that are quantised in blocks, in the form that CANN's product reads.
#pragma once

#include "kernels/launcher.h"

namespace epforge::cann {

// CANN's limit on both sides of a weight.
inline constexpr int64_t kMaxWeightSide = 65535;

// Some neighbouring columns of a weight. One stands for `(level + offset) * scale * factor`.
struct Panel {
  int64_t first;
  int64_t count;
  // [depth, columns]. CANN needs an even number of columns, so there may be one more than `count`.
  Tensor levels;
  // [blocks, columns].
  Tensor scales;
  std::optional<Tensor> offsets;
  // [columns], for a float32 product. Each is a power of two that brings the sum of its column's
  // magnitudes into float16's range.
  std::optional<Tensor> factors;
};

// Where a BlockMatMul's weight lies, if it was packed at `address`.
std::vector<Panel> PanelsOf(const Graph& graph, const Op& op, int64_t address);
// False if that form would lose digits of these zero points or scales.
bool CanPackBlocks(const Graph& graph, const Op& op);
std::vector<uint8_t> PackBlocks(const Graph& graph, const Op& op);
// Of what that gives. It reads no content.
size_t BytesOfPanels(const Graph& graph, const Op& op);

}  // namespace epforge::cann
