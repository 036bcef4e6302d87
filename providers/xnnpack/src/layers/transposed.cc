// Where no input reaches an output through a tap, XNNPACK multiplies that tap by zero. For an
// infinite weight that makes a NaN which the model does not have. These plain loops skip the tap.

#include "layers/transposed.h"

#include <numeric>

namespace epforge::xnnpack {
namespace {

class PlainTransposedLayer final : public Layer {
 public:
  explicit PlainTransposedLayer(const LayerWeights& weights)
      : shape_(weights.shape()), bias_(weights.FloatBias()) {
    Bytes storage;
    const float* given = weights.Floats(storage);
    weights_.assign(given, given + ElementCount(shape_));
  }

  PlainTransposedLayer(const LayerWeights& weights, ArchiveReader& archive)
      : shape_(weights.shape()),
        weights_(archive.TakeList<float>("TRNS", ElementCount(shape_))),
        bias_(archive.TakeList<float>("BIAS", weights.outputs())) {}

  void Save(ArchiveWriter& archive) const override {
    archive.Put("TRNS", weights_);
    archive.Put("BIAS", bias_);
  }

  bool TakesResidual() const override { return false; }

  void Lower(Lowering& lowering) const override {
    const Op& op = lowering.op;
    const Shape input = PlanarImage(lowering.InputShape());
    const Shape output = PlanarImage(lowering.OutputShape());
    lowering.run = [=, &op, window = Planar(op.As<Window>())](const Frame& frame) {
      frame.threads.For(output[0] * output[1], [&](size_t line, size_t) {
        const float* image =
            frame.At<float>(op.inputs[0]) + line / output[1] * ElementCount(input, 1, 4);
        float* y = frame.At<float>(op.output) + line * output[2] * output[3];
        for (int64_t column = 0; column < output[2]; ++column, y += output[3]) {
          SumPixel(window, input, image, line % output[1], column, y);
          for (int64_t c = 0; c < output[3]; ++c) {
            y[c] = std::clamp(y[c], op.epilogue.low, op.epilogue.high);
          }
        }
      });
    };
  }

 private:
  void SumPixel(const Window& window, const Shape& input, const float* image, int64_t row,
                int64_t column, float* y) const {
    // The input that reaches `position` through `tap`. It is negative if there is none.
    const auto source = [&](size_t axis, int64_t position, int64_t tap) {
      const int64_t distance = position + window.pads_begin[axis] - tap * window.dilations[axis];
      const int64_t index = distance / window.strides[axis];
      return distance % window.strides[axis] == 0 && index < input[axis + 1] ? index : -1;
    };
    const int64_t taps = shape_[1] * shape_[2];
    const int64_t depth = shape_[3];
    for (int64_t c = 0; c < shape_[0]; ++c) {
      const int64_t group = c / (shape_[0] / window.groups);
      double sum = bias_[c];
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t i = source(0, row, tap / shape_[2]);
        const int64_t j = source(1, column, tap % shape_[2]);
        if (i < 0 || j < 0) continue;
        const float* x = image + (i * input[2] + j) * input[3] + group * depth;
        sum = std::inner_product(x, x + depth, &weights_[(c * taps + tap) * depth], sum);
      }
      y[c] = sum;
    }
  }

  const Shape shape_;
  std::vector<float> weights_;
  const std::vector<float> bias_;
};

}  // namespace

std::unique_ptr<Layer> CreatePlainTransposedLayer(const Op& op, const LayerWeights& weights) {
  if (op.kind != OpKind::kConvTranspose || weights.AreFinite()) return nullptr;
  return std::make_unique<PlainTransposedLayer>(weights);
}

std::unique_ptr<Layer> RestorePlainTransposedLayer(const Op& op, const LayerWeights& weights,
                                                   ArchiveReader& archive) {
  if (!archive.IsAt("TRNS")) return nullptr;
  RequireFit(op.kind == OpKind::kConvTranspose, op);
  return std::make_unique<PlainTransposedLayer>(weights, archive);
}

}  // namespace epforge::xnnpack
