#include "kernels/block_weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "graph/half.h"
#include "ops/blocks.h"

namespace epforge::cann {
namespace {

// A multiple of 64, so that each panel's share of a row of results is aligned.
constexpr int64_t kPanelColumns = kMaxWeightSide / 64 * 64;
// A column's magnitudes add up to less than this power of two, and an input is at most 1.
constexpr int kSumExponent = 15;
// Any float16 times a factor within this power of two is a normal float32.
constexpr int kMaxFactorExponent = 100;
constexpr float kLeastNormalFloat16 = 0x1p-14f;

// `end` is moved past the panels.
std::vector<Panel> LayOut(const Graph& graph, const Op& op, int64_t& end) {
  const Blocks& form = op.As<Blocks>();
  const bool is_wide = graph.TypeOf(op.output) == DataType::kFloat;
  const DataType real = is_wide ? DataType::kFloat16 : graph.TypeOf(op.output);
  const auto next = [&](DataType type, const Shape& shape) {
    const Tensor tensor({Place::kFixed, end}, type, shape);
    end += kMemoryRules.Footprint(BytesOf(type, ElementCount(shape)));
    return tensor;
  };
  std::vector<Panel> panels;
  const int64_t total = graph.CountOf(op.inputs[2]) / form.PerRow();
  for (int64_t first = 0; first < total; first += kPanelColumns) {
    const int64_t count = std::min(kPanelColumns, total - first);
    const int64_t columns = count + count % 2;
    const DataType level = form.bits == 4 ? DataType::kInt4 : DataType::kInt8;
    Panel panel{
        first, count, next(level, {form.depth, columns}), next(real, {form.PerRow(), columns}),
        {},    {}};
    if (op.inputs.size() > 3) panel.offsets = next(real, panel.scales.shape);
    if (is_wide) panel.factors = next(DataType::kFloat, {columns});
    panels.push_back(panel);
  }
  return panels;
}

// Of the column's factor, which may be outside float32's range. None if a scale is not finite.
std::optional<int> FactorExponent(const BlockReader& weights, int64_t column) {
  const Blocks& form = weights.form();
  double bound = 0;
  for (int64_t block = 0; block < form.PerRow(); ++block) {
    const double zero = weights.ZeroPoint(column, block);
    const double farthest = std::max(zero, (1 << form.bits) - 1 - zero);
    bound += std::fabs(weights.Scale(column, block)) * farthest * std::min(form.size, form.depth);
  }
  if (!std::isfinite(bound)) return {};
  return bound == 0 ? 0 : std::ilogb(bound) + 1 - kSumExponent;
}

// Each number fits the type, except that a float32 scale is rounded to float16.
void Store(std::vector<uint8_t>& bytes, const Tensor& tensor, int64_t index, float number) {
  uint8_t* const target = &bytes[tensor.data.offset + index * SizeOf(tensor.type)];
  if (tensor.type == DataType::kFloat) return void(std::memcpy(target, &number, sizeof number));
  uint32_t bits;
  std::memcpy(&bits, &number, sizeof bits);
  const uint16_t narrow = tensor.type == DataType::kFloat16 ? ToFloat16(number) : bits >> 16;
  std::memcpy(target, &narrow, sizeof narrow);
}

// CANN's levels are signed, and it advises a row of them for each index of the depth.
void PackLevels(const BlockReader& weights, const Panel& panel, uint8_t* levels) {
  const Blocks& form = weights.form();
  const int sign = 1 << (form.bits - 1);
  const int64_t columns = panel.levels.shape[1];
  // A few rows at a time, which the cache holds while they are written across.
  constexpr int64_t kRows = 32;
  for (int64_t top = 0; top < form.depth; top += kRows) {
    for (int64_t column = 0; column < panel.count; ++column) {
      const uint8_t* given = weights.Bytes(panel.first + column);
      for (int64_t row = top; row < std::min(top + kRows, form.depth); ++row) {
        const int64_t bit = (row * columns + column) * form.bits;
        levels[bit >> 3] |= (weights.Level(given, row) ^ sign) << (bit & 7);
      }
    }
  }
}

}  // namespace

std::vector<Panel> PanelsOf(const Graph& graph, const Op& op, int64_t address) {
  return LayOut(graph, op, address);
}

size_t BytesOfPanels(const Graph& graph, const Op& op) {
  int64_t size = 0;
  LayOut(graph, op, size);
  return size;
}

bool CanPackBlocks(const Graph& graph, const Op& op) {
  const BlockReader weights(graph, op);
  const Blocks& form = weights.form();
  const bool is_wide = graph.TypeOf(op.output) == DataType::kFloat;
  for (int64_t column = 0; column < weights.rows(); ++column) {
    const std::optional<int> exponent = is_wide ? FactorExponent(weights, column) : 0;
    if (!exponent || std::abs(*exponent) > kMaxFactorExponent) return false;
    const float least = is_wide ? std::ldexp(kLeastNormalFloat16, *exponent) : 0;
    for (int64_t block = 0; block < form.PerRow(); ++block) {
      // CANN adds the offset in the narrow type, which is exact only for small whole numbers.
      const float zero = weights.ZeroPoint(column, block);
      if (zero != std::floor(zero) || zero < 0 || zero >= 1 << form.bits) return false;
      const float size = std::fabs(weights.Scale(column, block));
      if (size > 0 && size < least) return false;
    }
  }
  return true;
}

std::vector<uint8_t> PackBlocks(const Graph& graph, const Op& op) {
  const BlockReader weights(graph, op);
  const Blocks& form = weights.form();
  int64_t size = 0;
  const std::vector<Panel> panels = LayOut(graph, op, size);
  std::vector<uint8_t> bytes(size);
  for (const Panel& panel : panels) {
    PackLevels(weights, panel, &bytes[panel.levels.data.offset]);
    for (int64_t i = 0; i < panel.count; ++i) {
      const int64_t column = panel.first + i;
      const float factor = panel.factors ? std::ldexp(1.0f, *FactorExponent(weights, column)) : 1;
      if (panel.factors) Store(bytes, *panel.factors, i, factor);
      for (int64_t block = 0; block < form.PerRow(); ++block) {
        const int64_t index = block * panel.scales.shape[1] + i;
        Store(bytes, panel.scales, index, weights.Scale(column, block) / factor);
        const float offset = (1 << (form.bits - 1)) - weights.ZeroPoint(column, block);
        if (panel.offsets) Store(bytes, *panel.offsets, index, offset);
      }
    }
  }
  return bytes;
}

}  // namespace epforge::cann
