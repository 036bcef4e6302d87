// XNNPACK's depthwise kernels take 3, 4, 9 or 25 taps. They fill up a smaller window with the next
// window's pixels under weights of zero, which spreads an infinity or a NaN.

#include "layers/depthwise.h"

#include "sliding.h"

namespace epforge::xnnpack {
namespace {

class DepthwiseLayer final : public Layer {
 public:
  explicit DepthwiseLayer(const LayerWeights& weights)
      : weights_(ElementCount(weights.shape()) * sizeof(float)),
        bias_(weights.FloatBias()),
        zeros_(weights.outputs()) {
    const size_t channels = weights.outputs();
    const size_t taps = weights.Depth();
    Bytes storage;
    const float* given = weights.Floats(storage);
    for (size_t c = 0; c < channels; ++c) {
      for (size_t tap = 0; tap < taps; ++tap) weights_.data<float>()[tap * channels + c] = *given++;
    }
  }

  DepthwiseLayer(const LayerWeights& weights, ArchiveReader& archive)
      : weights_(RestoreBytes(archive, "DPTH", ElementCount(weights.shape()) * sizeof(float))),
        bias_(archive.TakeList<float>("BIAS", weights.outputs())),
        zeros_(weights.outputs()) {}

  void Save(ArchiveWriter& archive) const override {
    SaveBytes(archive, "DPTH", weights_);
    archive.Put("BIAS", bias_);
  }

  bool TakesResidual() const override { return false; }

  void Lower(Lowering& lowering) const override {
    const Sliding sliding(lowering, zeros_.data());
    const Epilogue clamp = lowering.op.epilogue;
    const DepthwiseFilters filters{weights_.data<float>(), bias_.data(), clamp.low, clamp.high};
    lowering.scratch_bytes = sliding.scratch_bytes();
    lowering.run = [=, convolve = Vectors().depthwise](const Frame& frame) {
      sliding.Run(frame, [&](const WindowRun& run, size_t) { convolve(run, filters); });
    };
  }

 private:
  const Bytes weights_;
  const std::vector<float> bias_;
  const std::vector<float> zeros_;
};

bool IsDepthwise(const Op& op, const LayerWeights& weights) {
  return op.kind == OpKind::kConv && weights.shape()[3] == 1 &&
         op.As<Window>().groups == weights.shape()[0];
}

}  // namespace

std::unique_ptr<Layer> CreateDepthwiseLayer(const Op& op, const LayerWeights& weights) {
  return IsDepthwise(op, weights) ? std::make_unique<DepthwiseLayer>(weights) : nullptr;
}

std::unique_ptr<Layer> RestoreDepthwiseLayer(const Op& op, const LayerWeights& weights,
                                             ArchiveReader& archive) {
  if (!archive.IsAt("DPTH")) return nullptr;
  RequireFit(IsDepthwise(op, weights), op);
  return std::make_unique<DepthwiseLayer>(weights, archive);
}

}  // namespace epforge::xnnpack
