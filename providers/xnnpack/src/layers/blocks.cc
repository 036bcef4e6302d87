#include "layers/blocks.h"

#include <cstring>
#include <utility>

#include "layers/product.h"
#include "ops/blocks.h"
#include "reduced/kept.h"
#include "simd/decoding.h"

namespace epforge::xnnpack {
namespace {

constexpr size_t kCacheLine = 64;
// A thread takes about this many weights' bytes at a time.
constexpr size_t kBytesPerTask = 32 << 10;
// With more rows it pays to turn a panel into floats once.
constexpr size_t kMaxDirectRows = 4;

BlockLayout LayoutOf(const Op& op) {
  const Blocks& form = op.As<Blocks>();
  const bool has_zero_points = op.inputs.size() > 3;
  const size_t size = form.size;
  const size_t header = (1 + has_zero_points) * kBlockPanel * sizeof(float);
  return {static_cast<size_t>(form.bits),
          size,
          static_cast<size_t>(form.PerRow()),
          has_zero_points,
          std::min<size_t>(size, 32),
          header,
          header + kBlockPanel * size * form.bits / 8};
}

// From eight halves in their order to the first four in the low halves, and the others above them.
uint32_t Regrouped(uint32_t word) {
  const auto spread = [](uint32_t halves) {
    halves = (halves | halves << 8) & 0x00ff00ff;
    return (halves | halves << 4) & 0x0f0f0f0f;
  };
  return spread(word & 0xffff) | spread(word >> 16) << 4;
}

class BlockLayer final : public Layer {
 public:
  BlockLayer(const Graph& graph, const Op& op, Slabs& memory) : BlockLayer(graph, op) {
    const BlockReader weights(graph, op);
    packed_ = memory.Take(panels_ * panel_bytes_);
    std::memset(packed_ + (panels_ - 1) * panel_bytes_, 0, panel_bytes_);
    for (size_t column = 0; column < columns_; ++column) Pack(weights, column);
  }

  BlockLayer(const Graph& graph, const Op& op, Slabs& memory, ArchiveReader& archive)
      : BlockLayer(graph, op) {
    archive.Expect("BLCK", panels_ * panel_bytes_);
    packed_ = memory.Take(panels_ * panel_bytes_);
    archive.Take("BLCK", packed_, panels_ * panel_bytes_);
  }

  void Save(ArchiveWriter& archive) const override {
    archive.Put("BLCK", packed_, panels_ * panel_bytes_);
  }

  bool TakesResidual() const override { return false; }

  void Lower(Lowering& lowering) const override {
    const size_t rows = lowering.graph.CountOf(lowering.op.output) / columns_;
    if (rounds_inputs_) return LowerRounded(lowering, rows);
    rows <= kMaxDirectRows ? LowerDirect(lowering, rows) : LowerByPanels(lowering, rows);
  }

 private:
  BlockLayer(const Graph& graph, const Op& op)
      : layout_(LayoutOf(op)),
        depth_(op.As<Blocks>().depth),
        padded_depth_(layout_.blocks * layout_.size),
        columns_(graph.CountOf(op.inputs[2]) / layout_.blocks),
        panels_(CeilDivide(columns_, kBlockPanel)),
        panel_bytes_(layout_.blocks * layout_.block_bytes),
        panels_per_task_(CeilDivide(kBytesPerTask, panel_bytes_)),
        rounds_inputs_(op.As<Blocks>().accuracy_level == 4) {}

  void Pack(const BlockReader& weights, size_t column) {
    char* block = packed_ + column / kBlockPanel * panel_bytes_ + column % kBlockPanel * 4;
    for (size_t index = 0; index < layout_.blocks; ++index, block += layout_.block_bytes) {
      auto* header = reinterpret_cast<float*>(block);
      header[0] = weights.Scale(column, index);
      if (layout_.has_zero_points) header[kBlockPanel] = weights.ZeroPoint(column, index);
      const uint8_t* from = weights.Bytes(column, index);
      for (size_t at = layout_.header_bytes; at < layout_.block_bytes; at += 4 * kBlockPanel) {
        uint32_t word;
        std::memcpy(&word, std::exchange(from, from + sizeof word), sizeof word);
        if (layout_.bits == 4) word = Regrouped(word);
        std::memcpy(block + at, &word, sizeof word);
      }
    }
  }

  const char* Panel(size_t index) const { return packed_ + index * panel_bytes_; }

  // Calls `body(panel, band, thread)`. A band of rows passes over a few panels at a time.
  template <class Body>
  void ForPanels(Threads& threads, size_t bands, const Body& body) const {
    const size_t runs = CeilDivide(panels_, panels_per_task_);
    threads.For(runs * bands, [&](size_t task, size_t thread) {
      const size_t run = task / bands;
      for (size_t panel = panels_ * run / runs; panel < panels_ * (run + 1) / runs; ++panel) {
        body(panel, task % bands, thread);
      }
    });
  }

  // `tile` has a whole panel's results for each row.
  void Deliver(const float* tile, size_t rows, size_t panel, float* y) const {
    const size_t count = columns_ - panel * kBlockPanel;
    for (y += panel * kBlockPanel; rows > 0; --rows, tile += kBlockPanel, y += columns_) {
      count >= kBlockPanel ? std::memcpy(y, tile, kBlockPanel * sizeof(float))
                           : std::memcpy(y, tile, count * sizeof(float));
    }
  }

  // The row with zeros up to the end of its last block.
  const float* Padded(const float* row, float* room) const {
    if (depth_ == padded_depth_) return row;
    std::fill(std::copy_n(row, depth_, room), room + padded_depth_, 0.0f);
    return room;
  }

  void LowerRounded(Lowering& lowering, size_t rows) const {
    const size_t row_bytes = padded_depth_ / layout_.group * (sizeof(GroupHeader) + layout_.group);
    const size_t rounded_bytes = RoundUp(rows * row_bytes, kCacheLine);
    lowering.scratch_bytes = rounded_bytes + lowering.threads * padded_depth_ * sizeof(float);
    lowering.run = [=, &op = lowering.op, &kernels = Decoding()](const Frame& frame) {
      const size_t bands = CeilDivide(rows, kMaxRoundedRows);
      frame.threads.For(bands, [&](size_t band, size_t thread) {
        float* room =
            reinterpret_cast<float*>(frame.scratch + rounded_bytes) + thread * padded_depth_;
        for (size_t row = rows * band / bands; row < rows * (band + 1) / bands; ++row) {
          kernels.round_row(Padded(frame.At<float>(op.inputs[0]) + row * depth_, room),
                            padded_depth_, layout_.group, frame.scratch + row * row_bytes);
        }
      });
      ForPanels(frame.threads, bands, [&](size_t panel, size_t band, size_t) {
        const size_t first = rows * band / bands;
        const size_t count = rows * (band + 1) / bands - first;
        float tile[kMaxRoundedRows * kBlockPanel];
        kernels.rounded_product(layout_, Panel(panel), frame.scratch + first * row_bytes, row_bytes,
                                count, tile);
        Deliver(tile, count, panel, frame.At<float>(op.output) + first * columns_);
      });
    };
  }

  void LowerDirect(Lowering& lowering, size_t rows) const {
    lowering.scratch_bytes = rows * padded_depth_ * sizeof(float);
    lowering.run = [=, &op = lowering.op, &kernels = Decoding()](const Frame& frame) {
      const float* inputs[kMaxDirectRows];
      for (size_t row = 0; row < rows; ++row) {
        inputs[row] = Padded(frame.At<float>(op.inputs[0]) + row * depth_,
                             reinterpret_cast<float*>(frame.scratch) + row * padded_depth_);
      }
      ForPanels(frame.threads, 1, [&](size_t panel, size_t, size_t) {
        float tile[kMaxDirectRows * kBlockPanel];
        for (size_t row = 0; row < rows; ++row) {
          kernels.float_product(layout_, Panel(panel), inputs[row], tile + row * kBlockPanel);
        }
        Deliver(tile, rows, panel, frame.At<float>(op.output));
      });
    };
  }

  void LowerByPanels(Lowering& lowering, size_t rows) const {
    const Product product(depth_, kBlockPanel);
    const size_t step = product.tile_rows();
    const size_t plain_bytes = std::max(padded_depth_, step) * kBlockPanel * sizeof(float);
    const size_t bytes = RoundUp(plain_bytes + product.packed_bytes(), kCacheLine) + kCacheLine;
    lowering.scratch_bytes = lowering.threads * bytes;
    lowering.run = [=, &op = lowering.op, &kernels = Decoding()](const Frame& frame) {
      ForPanels(frame.threads, 1, [&](size_t panel, size_t, size_t thread) {
        auto* floats = reinterpret_cast<float*>(frame.scratch + thread * bytes);
        char* packed = frame.scratch + thread * bytes + plain_bytes;
        kernels.dequantize_panel(layout_, Panel(panel), floats);
        product.PackTransposed(floats, packed);
        for (size_t row = 0; row < rows; row += step) {
          const size_t count = std::min(step, rows - row);
          product.Multiply({0, 0, count, kBlockPanel}, frame.At<float>(op.inputs[0]) + row * depth_,
                           packed, floats);
          Deliver(floats, count, panel, frame.At<float>(op.output) + row * columns_);
        }
      });
    };
  }

  const BlockLayout layout_;
  const size_t depth_;
  const size_t padded_depth_;
  const size_t columns_;
  const size_t panels_;
  const size_t panel_bytes_;
  const size_t panels_per_task_;
  const bool rounds_inputs_;
  char* packed_ = nullptr;
};

}  // namespace

std::unique_ptr<Layer> CreateBlockLayer(const Graph& graph, const Op& op, Slabs& memory) {
  if constexpr (!kKeptKinds.Has(OpKind::kBlockMatMul)) return nullptr;
  return std::make_unique<BlockLayer>(graph, op, memory);
}

std::unique_ptr<Layer> RestoreBlockLayer(const Graph& graph, const Op& op, Slabs& memory,
                                         ArchiveReader& archive) {
  if constexpr (!kKeptKinds.Has(OpKind::kBlockMatMul)) return nullptr;
  return std::make_unique<BlockLayer>(graph, op, memory, archive);
}

}  // namespace epforge::xnnpack
