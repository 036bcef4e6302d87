#include "ops/block_weights.h"

#include <cstring>

#include "graph/half.h"
#include "graph/text.h"
#include "ops/blocks.h"

namespace epforge::cuda {
namespace {

// In bytes from the start. A block's levels take a multiple of eight, so the scales are aligned.
struct Offsets {
  Offsets(const Graph& graph, const Op& op)
      : has_zero_points(op.inputs.size() > 3),
        scales(graph.BytesOf(op.inputs[1])),
        zero_points(scales + BytesOf(graph.TypeOf(op.output), graph.CountOf(op.inputs[2]))),
        end(zero_points + (has_zero_points ? zero_points - scales : 0)) {}

  const bool has_zero_points;
  const size_t scales;
  const size_t zero_points;
  const size_t end;
};

}  // namespace

Packing PackingOfBlocks(const Graph& graph, const Op& op) {
  return {static_cast<int64_t>(op.inputs.size()) - 1, FormOfBlocks(graph, op)};
}

Packing SavedPackingOfBlocks(const Graph& graph, const Op& op) {
  return {static_cast<int64_t>(op.inputs.size()) - 1,
          Text(Name(graph.TypeOf(op.output)), Print(op.attributes))};
}

size_t BytesOfBlocks(const Graph& graph, const Op& op) { return Offsets(graph, op).end; }

int64_t PackBlocks(const Graph& graph, const Op& op, const Kernels::Keep& keep) {
  const BlockReader reader(graph, op);
  const Offsets offsets(graph, op);
  std::vector<char> packed(offsets.end);
  std::memcpy(packed.data(), reader.Bytes(0), offsets.scales);
  // The model has them in the product's type or as bytes, so nothing is rounded.
  const bool is_half = graph.TypeOf(op.output) == DataType::kFloat16;
  const auto put = [&](size_t offset, int64_t index, float number) {
    if (is_half) {
      const uint16_t half = ToFloat16(number);
      std::memcpy(&packed[offset + index * sizeof half], &half, sizeof half);
    } else {
      std::memcpy(&packed[offset + index * sizeof number], &number, sizeof number);
    }
  };
  const int64_t blocks = reader.form().PerRow();
  for (int64_t row = 0, index = 0; row < reader.rows(); ++row) {
    for (int64_t block = 0; block < blocks; ++block, ++index) {
      put(offsets.scales, index, reader.Scale(row, block));
      if (offsets.has_zero_points) put(offsets.zero_points, index, reader.ZeroPoint(row, block));
    }
  }
  return reinterpret_cast<intptr_t>(keep(packed.data(), packed.size()));
}

BlockWeights PackedBlocks(const Graph& graph, const Op& op) {
  const Blocks& form = op.As<Blocks>();
  const Offsets offsets(graph, op);
  const char* start = reinterpret_cast<const char*>(op.packed.handle);
  BlockWeights weights{static_cast<int>(form.bits), 0, form.PerRow(), start,
                       start + offsets.scales};
  while (int64_t{kWeightsPerUnit} << weights.unit_shift < form.size) ++weights.unit_shift;
  if (offsets.has_zero_points) weights.zero_points = start + offsets.zero_points;
  return weights;
}

}  // namespace epforge::cuda
