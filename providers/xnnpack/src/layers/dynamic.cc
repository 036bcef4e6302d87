// XNNPACK's node would quantise each row by itself, and give a row with a NaN ordinary results.

#include "layers/dynamic.h"

#include <cmath>
#include <cstring>

#include "layers/product.h"
#include "simd/kernels.h"
#include "xnnpack/config.h"

namespace epforge::xnnpack {
namespace {

constexpr size_t kCacheLine = 64;

// Multiplies bytes by bytes, in XNNPACK's microkernel.
class IntegerProduct {
 public:
  IntegerProduct(const Lowering& lowering, const void* packed, const std::vector<Outlier>& outliers,
                 size_t depth, size_t columns)
      : op_(lowering.op),
        outliers_(outliers),
        config_(*xnn_init_qd8_f32_qc8w_gemm_config()),
        rows_(lowering.graph.CountOf(op_.output) / columns),
        depth_(depth),
        // Beside its weights, a column has their sum, their scale and its bias.
        weights_{packed, columns,
                 RoundUp(depth, 1 << (config_.log2_kr + config_.log2_sr)) + 3 * sizeof(float),
                 config_.nr, /*integers=*/true},
        // A microkernel reads past the end of its last row.
        input_bytes_(RoundUp(rows_ * depth, kCacheLine) + kCacheLine) {}

  // The quantised input, then room for one panel.
  size_t scratch_bytes() const { return input_bytes_ + PanelBytes() + kCacheLine; }

  void Run(const Frame& frame) const {
    const float* x = frame.At<float>(op_.inputs[0]);
    float* y = frame.At<float>(op_.output);
    const DynamicQuantization chosen = ChooseQuantization(frame.threads, x, rows_ * depth_);
    if (!std::isfinite(chosen.scale)) {
      // Some microkernels would clamp the NaN to their lower bound.
      std::fill_n(y, rows_ * weights_.count, NAN);
      return;
    }
    const int32_t zero_point = chosen.zero_point + INT8_MIN;
    frame.threads.ForRanges(rows_, depth_, [&](size_t begin, size_t end) {
      Vectors().quantize(x + begin * depth_,
                         reinterpret_cast<uint8_t*>(frame.scratch) + begin * depth_,
                         (end - begin) * depth_, chosen.scale, zero_point, INT8_MIN);
    });
    // A microkernel multiplies an int32 by this scale before the weights' scale can shrink it.
    constexpr float kMaxSafeScale = 0x1p96f;
    if (chosen.scale <= kMaxSafeScale) {
      Multiply(frame, weights_, {zero_point, chosen.scale}, y);
    } else {
      for (size_t first = 0; first < weights_.count; first += weights_.panel) {
        Multiply(frame, ScaledPanel(first, chosen.scale, frame.scratch + input_bytes_),
                 {zero_point, 1}, y + first);
      }
    }
    if (!outliers_.empty()) AddOutliers(frame, zero_point, chosen.scale);
  }

 private:
  void AddOutliers(const Frame& frame, int zero_point, float scale) const {
    const Epilogue& clamp = op_.epilogue;
    frame.threads.ForRanges(rows_, 4 * outliers_.size(), [&](size_t begin, size_t end) {
      for (size_t row = begin; row < end; ++row) {
        const auto* x = reinterpret_cast<const int8_t*>(frame.scratch) + row * depth_;
        float* y = frame.At<float>(op_.output) + row * weights_.count;
        for (const Outlier& outlier : outliers_) {
          y[outlier.column] += (x[outlier.depth] - zero_point) * scale * outlier.weight;
        }
        if (clamp.Clamps()) Vectors().activations.clip(y, y, weights_.count, clamp.low, clamp.high);
      }
    });
  }

  size_t PanelBytes() const { return weights_.panel * weights_.bytes_per_column; }

  // Copies the panel that starts at column `first` to `copy`, with its scales times `factor`.
  PackedColumns ScaledPanel(size_t first, float factor, char* copy) const {
    std::memcpy(copy, weights_.At(first), PanelBytes());
    // A panel ends with its scales and then its biases.
    float* scales = reinterpret_cast<float*>(copy + PanelBytes()) - 2 * weights_.panel;
    for (size_t i = 0; i < weights_.panel; ++i) scales[i] *= factor;
    PackedColumns panel = weights_;
    panel.data = copy;
    panel.count = std::min(weights_.panel, weights_.count - first);
    return panel;
  }

  void Multiply(const Frame& frame, const PackedColumns& columns,
                xnn_qd8_quantization_params quantization, float* y) const {
    // A microkernel reads these for each row of its tile, and some read further.
    xnn_qd8_quantization_params each_row[2 * XNN_MAX_MR];
    std::fill(std::begin(each_row), std::end(each_row), quantization);
    xnn_f32_minmax_params bounds;
    const Epilogue clamp = outliers_.empty() ? op_.epilogue : Epilogue();
    config_.init.f32(&bounds, clamp.low, clamp.high);
    Tiling(rows_, config_.mr, columns, frame.threads.count()).Run(frame.threads, [&](Tile tile) {
      MicrokernelFor(config_.minmax.dqgemm, tile.rows)(
          tile.rows, tile.columns, depth_, frame.scratch + tile.row * depth_, depth_,
          columns.At(tile.column), y + tile.row * weights_.count + tile.column,
          weights_.count * sizeof(float), config_.nr * sizeof(float), &bounds, each_row);
    });
  }

  const Op& op_;
  const std::vector<Outlier>& outliers_;
  const xnn_gemm_config& config_;
  const size_t rows_;
  const size_t depth_;
  const PackedColumns weights_;
  const size_t input_bytes_;
};

// Gives `y` the floats that the bytes of `x` stand for. All are NaN unless the scale is finite.
void RoundToSteps(const float* x, float* y, size_t count, DynamicQuantization chosen) {
  uint8_t bytes[1024];
  for (size_t first = 0; first < count; first += sizeof bytes) {
    const size_t length = std::min(sizeof bytes, count - first);
    Vectors().quantize(x + first, bytes, length, chosen.scale, chosen.zero_point, 0);
    Vectors().dequantize(bytes, y + first, length, chosen.scale, chosen.zero_point, 0);
  }
}

// Multiplies the floats that both operands' bytes stand for.
class DynamicFloatLayer final : public Layer {
 public:
  explicit DynamicFloatLayer(const LayerWeights& weights)
      : depth_(weights.Depth()),
        product_(depth_, weights.outputs()),
        packed_(product_.packed_bytes()),
        bias_(weights.FloatBias()) {
    Bytes storage;
    product_.PackTransposed(weights.Floats(storage), packed_.data());
  }

  DynamicFloatLayer(const LayerWeights& weights, ArchiveReader& archive)
      : depth_(weights.Depth()),
        product_(depth_, weights.outputs()),
        packed_(RestoreBytes(archive, "DYNF", product_.packed_bytes())),
        bias_(archive.TakeList<float>("BIAS", weights.outputs())) {}

  void Save(ArchiveWriter& archive) const override {
    SaveBytes(archive, "DYNF", packed_);
    archive.Put("BIAS", bias_);
  }

  bool TakesResidual() const override { return false; }

  void Lower(Lowering& lowering) const override {
    const size_t columns = bias_.size();
    const size_t rows = lowering.graph.CountOf(lowering.op.output) / columns;
    const Tiling tiling(rows, product_.tile_rows(), product_.Columns(packed_.data()),
                        lowering.threads);
    lowering.scratch_bytes = rows * depth_ * sizeof(float) + kCacheLine;
    lowering.run = [=, &op = lowering.op, &vectors = Vectors()](const Frame& frame) {
      const float* x = frame.At<float>(op.inputs[0]);
      auto* rounded = reinterpret_cast<float*>(frame.scratch);
      const DynamicQuantization chosen = ChooseQuantization(frame.threads, x, rows * depth_);
      frame.threads.ForRanges(rows, depth_, [&](size_t begin, size_t end) {
        RoundToSteps(x + begin * depth_, rounded + begin * depth_, (end - begin) * depth_, chosen);
      });
      tiling.Run(frame.threads, [&](Tile tile) {
        product_.Multiply(tile, rounded, packed_.data(), frame.At<float>(op.output));
        for (size_t row = tile.row; row < tile.row + tile.rows; ++row) {
          float* y = frame.At<float>(op.output) + row * columns + tile.column;
          vectors.add_clamp(y, &bias_[tile.column], y, tile.columns, op.epilogue.low,
                            op.epilogue.high);
        }
      });
    };
  }

 private:
  const size_t depth_;
  const Product product_;
  const Bytes packed_;
  const std::vector<float> bias_;
};

}  // namespace

DynamicQuantization ChooseQuantization(Threads& threads, const float* x, size_t count) {
  constexpr size_t kMaxParts = 64;
  constexpr size_t kElementsPerPart = 16384;
  const size_t parts = std::clamp<size_t>(count / kElementsPerPart, 1, kMaxParts);
  float ends[2 * kMaxParts];
  threads.For(parts, [&](size_t part, size_t) {
    const size_t begin = count * part / parts;
    const Range range = Vectors().range(x + begin, count * (part + 1) / parts - begin);
    ends[2 * part] = range.least;
    ends[2 * part + 1] = range.most;
  });
  const auto [least, most] = Vectors().range(ends, 2 * parts);
  // ONNX's formula gives 0 for a tensor of zeros, and then divides by it. ORT gives 1.
  DynamicQuantization chosen{most == least ? 1 : (most - least) / 255, 0};
  const float distance = -least;
  Vectors().quantize(&distance, &chosen.zero_point, 1, chosen.scale, 0, 0);
  return chosen;
}

void LowerDynamicProduct(Lowering& lowering, const void* packed,
                         const std::vector<Outlier>& outliers, size_t depth, size_t columns) {
  const IntegerProduct product(lowering, packed, outliers, depth, columns);
  lowering.scratch_bytes = product.scratch_bytes();
  lowering.run = [product](const Frame& frame) { product.Run(frame); };
}

std::unique_ptr<Layer> CreateDynamicFloatLayer(const Op& op, const LayerWeights& weights) {
  if (!op.quantized || !op.quantized->dynamic) return nullptr;
  return std::make_unique<DynamicFloatLayer>(weights);
}

std::unique_ptr<Layer> RestoreDynamicFloatLayer(const Op& op, const LayerWeights& weights,
                                                ArchiveReader& archive) {
  if (!archive.IsAt("DYNF")) return nullptr;
  RequireFit(op.quantized && op.quantized->dynamic, op);
  return std::make_unique<DynamicFloatLayer>(weights, archive);
}

}  // namespace epforge::xnnpack
