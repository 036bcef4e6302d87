// An image is cut into tiles. Each place in a transformed tile has a matrix product of its own,
// with a row for each tile. Tiles go through in blocks, so that their planes stay in the cache.

#include "layers/winograd.h"

#include <cmath>

#include "layers/product.h"
#include "simd/kernels.h"
#include "x86/microkernels.h"

namespace epforge::xnnpack {
namespace {

// With fewer, the transforms cost more than the products save.
constexpr size_t kMinChannels = 16;
static_assert(kMinChannels >= kMinWinogradChannels);
// With more, the outputs that are summed directly would need their sums cut into parts.
constexpr size_t kMaxInputs = 4096;
constexpr size_t kMinTiles = 9;
// With fewer, the last ones would leave threads idle.
constexpr size_t kMinBlocksPerThread = 4;
constexpr size_t kFloatsPerLine = 16;

// One convolution with its shapes.
struct Geometry {
  size_t height, width;
  size_t output_height, output_width;
  size_t top, left;
  size_t tiles_down, tiles_across, tiles;
  size_t blocks;
  // Whether the threads share each block, instead of taking whole ones.
  bool shared;
  size_t input_stride, output_stride;
  // A block's scratch memory has the planes of its inputs and of its outputs, then its tiles.
  size_t block_bytes;
};

struct TileOrigin {
  size_t image, row, column;
};

// The transforms' rounding grows with the depth of the planes' sums. This aims to keep it within
// `kTolerance` of the magnitudes of an output's own terms. The factor is from measurements. The
// promise is five times as much, because the terms and the partial sums are only estimated.
float LeastShare(size_t inputs) {
  constexpr float kTolerance = 2e-5f;
  return 1.8f * 0x1p-24f * (2 + std::sqrt(static_cast<float>(inputs))) / kTolerance;
}

class WinogradLayer final : public Layer {
 public:
  WinogradLayer(const WinogradTransforms& transforms, const LayerWeights& weights, Bytes taps)
      : WinogradLayer(transforms, weights, std::move(taps), weights.FloatBias()) {
    packed_ = Bytes(planes_ * product_.packed_bytes());
    const size_t stride = PlaneStride(product_.panel() * inputs_);
    std::vector<float> panel((planes_ + 1) * stride);
    for (size_t first = 0; first < outputs_; first += product_.panel()) {
      const size_t count = std::min(product_.panel(), outputs_ - first);
      for (size_t i = 0; i < count; ++i) {
        transforms_.weights(taps_.data<float>() + (first + i) * 9 * inputs_, inputs_,
                            &panel[i * inputs_], stride);
        TakeScales(first + i, &panel[planes_ * stride + i * inputs_]);
      }
      for (size_t plane = 0; plane < planes_; ++plane) {
        product_.Pack(&panel[plane * stride], first, count, PackedPlane(plane));
      }
    }
    for (size_t output = 0; output < outputs_; ++output) drifts_[output] = DriftOf(output);
  }

  WinogradLayer(const WinogradTransforms& transforms, const LayerWeights& weights, Bytes taps,
                ArchiveReader& archive)
      : WinogradLayer(transforms, weights, std::move(taps),
                      archive.TakeList<float>("BIAS", weights.outputs())) {
    packed_ = RestoreBytes(archive, "PLNS", planes_ * product_.packed_bytes());
    for (std::vector<float>* list : {&input_scales_, &output_scales_, &drifts_}) {
      archive.Take("SCAL", list->data(), list->size() * sizeof(float));
    }
  }

  void Save(ArchiveWriter& archive) const override {
    SaveBytes(archive, transforms_.tile == 2 ? "WIN2" : "WIN4", taps_);
    archive.Put("BIAS", bias_);
    SaveBytes(archive, "PLNS", packed_);
    for (const auto* list : {&input_scales_, &output_scales_, &drifts_}) archive.Put("SCAL", *list);
  }

  bool TakesResidual() const override { return true; }

  void Lower(Lowering& lowering) const override {
    const Geometry geometry = Measure(lowering);
    lowering.scratch_bytes = (geometry.shared ? 1 : lowering.threads) * geometry.block_bytes;
    lowering.run = [=, &op = lowering.op](const Frame& frame) {
      if (geometry.shared) {
        for (size_t block = 0; block < geometry.blocks; ++block) {
          RunBlock(frame, op, geometry, block, frame.scratch, frame.threads);
        }
        return;
      }
      frame.threads.For(geometry.blocks, [&](size_t block, size_t thread) {
        Threads alone(1);
        RunBlock(frame, op, geometry, block, frame.scratch + thread * geometry.block_bytes, alone);
      });
    };
  }

 private:
  WinogradLayer(const WinogradTransforms& transforms, const LayerWeights& weights, Bytes taps,
                std::vector<float> bias)
      : transforms_(transforms),
        span_(transforms.tile + 2),
        planes_(span_ * span_ + 1),
        inputs_(weights.shape()[3]),
        outputs_(weights.outputs()),
        product_(inputs_, outputs_),
        taps_(std::move(taps)),
        zeros_(inputs_),
        bias_(std::move(bias)),
        input_scales_(inputs_),
        output_scales_(outputs_),
        drifts_(outputs_),
        filters_{inputs_,
                 outputs_,
                 taps_.data<float>(),
                 bias_.data(),
                 input_scales_.data(),
                 output_scales_.data(),
                 drifts_.data(),
                 LeastShare(inputs_)} {}

  // An odd number of cache lines, so that the planes do not all fall into the same sets.
  static size_t PlaneStride(size_t floats) {
    return (CeilDivide(floats, kFloatsPerLine) | 1) * kFloatsPerLine;
  }

  char* PackedPlane(size_t plane) const { return packed_.data() + plane * product_.packed_bytes(); }

  // `largest` has the magnitude of the output's largest tap in each input channel.
  void TakeScales(size_t output, const float* largest) {
    const auto raised = [](float x) { return x > 0 ? std::max(x, kLeastWinogradScale) : 0; };
    const float scale = raised(*std::max_element(largest, largest + inputs_));
    output_scales_[output] = scale;
    for (size_t c = 0; scale > 0 && c < inputs_; ++c) {
      input_scales_[c] = std::max(input_scales_[c], raised(largest[c]) / scale);
    }
  }

  // The largest partial sum of one tap's scaled weights, divided by the number of channels.
  float DriftOf(size_t output) const {
    const float* taps = taps_.data<float>() + output * 9 * inputs_;
    float sums[9] = {};
    float most[9] = {};
    for (size_t c = 0; c < inputs_; ++c) {
      const float factor = 1 / std::max(input_scales_[c], kLeastWinogradScale);
      for (size_t tap = 0; tap < 9; ++tap) {
        sums[tap] += taps[tap * inputs_ + c] * factor;
        most[tap] = std::max(most[tap], std::fabs(sums[tap]));
      }
    }
    return *std::max_element(most, most + 9) / inputs_;
  }

  Geometry Measure(const Lowering& lowering) const {
    const Sizes input = SizesOf(lowering.InputShape());
    const Sizes output = SizesOf(lowering.OutputShape());
    const Sizes pads = SizesOf(lowering.op.As<Window>().pads_begin);
    Geometry g{};
    g.height = input[1];
    g.width = input[2];
    g.output_height = output[1];
    g.output_width = output[2];
    g.top = pads[0];
    g.left = pads[1];
    g.tiles_down = CeilDivide(g.output_height, transforms_.tile);
    g.tiles_across = CeilDivide(g.output_width, transforms_.tile);
    g.tiles = input[0] * g.tiles_down * g.tiles_across;

    // Every block reads all the weights, so larger weights call for larger blocks.
    const size_t wanted = packed_.size() <= 1 << 20 ? 24 : packed_.size() <= 4 << 20 ? 60 : 100;
    g.blocks = CeilDivide(g.tiles, RoundUp(wanted, product_.tile_rows()));
    g.shared = g.blocks < kMinBlocksPerThread * lowering.threads;
    const size_t most = CeilDivide(RowTiles(g), g.blocks) * product_.tile_rows();
    g.input_stride = PlaneStride(most * inputs_);
    g.output_stride = PlaneStride(most * outputs_);
    g.block_bytes = planes_ * (g.input_stride + g.output_stride) * sizeof(float) +
                    RoundUp(most * sizeof(WinogradTile), kFloatsPerLine * sizeof(float));
    return g;
  }

  size_t RowTiles(const Geometry& g) const { return CeilDivide(g.tiles, product_.tile_rows()); }

  size_t BlockStart(const Geometry& g, size_t block) const {
    return std::min(g.tiles, RowTiles(g) * block / g.blocks * product_.tile_rows());
  }

  TileOrigin OriginOf(const Geometry& g, size_t tile) const {
    const size_t line = tile / g.tiles_across;
    return {line / g.tiles_down, line % g.tiles_down * transforms_.tile,
            tile % g.tiles_across * transforms_.tile};
  }

  void RunBlock(const Frame& frame, const Op& op, const Geometry& g, size_t block, char* scratch,
                Threads& threads) const {
    const size_t first = BlockStart(g, block);
    const size_t count = BlockStart(g, block + 1) - first;
    float* inputs = reinterpret_cast<float*>(scratch);
    float* outputs = inputs + planes_ * g.input_stride;
    auto* tiles = reinterpret_cast<WinogradTile*>(outputs + planes_ * g.output_stride);

    threads.For(count, [&](size_t i, size_t) {
      Locate(frame.At<float>(op.inputs[0]), g, OriginOf(g, first + i), tiles[i]);
      transforms_.input(filters_, tiles[i], inputs + i * inputs_, g.input_stride);
    });
    const Tiling tiling(count, product_.tile_rows(), product_.Columns(packed_.data()),
                        threads.count() > planes_ / 4 ? 2 : 1);
    threads.For(planes_ * tiling.tasks(), [&](size_t task, size_t) {
      const size_t plane = task / tiling.tasks();
      tiling.RunTask(
          task % tiling.tasks(),
          [&](Tile tile) {
            product_.Multiply(tile, inputs + plane * g.input_stride, PackedPlane(plane),
                              outputs + plane * g.output_stride);
          },
          plane, planes_);
    });
    threads.For(count, [&](size_t i, size_t) {
      transforms_.output(filters_, tiles[i], outputs + i * outputs_, g.output_stride,
                         Destination(frame, op, g, OriginOf(g, first + i)));
    });
  }

  void Locate(const float* images, const Geometry& g, TileOrigin origin, WinogradTile& tile) const {
    for (size_t i = 0; i < span_; ++i) {
      for (size_t j = 0; j < span_; ++j) {
        // In the padding before the image, these wrap around.
        const size_t row = origin.row + i - g.top;
        const size_t column = origin.column + j - g.left;
        tile.pixels[i * span_ + j] =
            row < g.height && column < g.width
                ? images + ((origin.image * g.height + row) * g.width + column) * inputs_
                : zeros_.data();
      }
    }
    tile.rows = std::min(transforms_.tile, g.output_height - origin.row);
    tile.columns = std::min(transforms_.tile, g.output_width - origin.column);
  }

  WinogradOutput Destination(const Frame& frame, const Op& op, const Geometry& g,
                             TileOrigin tile) const {
    const size_t offset =
        ((tile.image * g.output_height + tile.row) * g.output_width + tile.column) * outputs_;
    return {frame.At<float>(op.output) + offset,
            op.epilogue.residual ? frame.At<float>(op.inputs.back()) + offset : nullptr,
            g.output_width * outputs_, op.epilogue.low, op.epilogue.high};
  }

  const WinogradTransforms& transforms_;
  const size_t span_;
  const size_t planes_;
  const size_t inputs_;
  const size_t outputs_;
  const Product product_;
  Bytes packed_;
  // The transformed weights are rounded, so they cannot serve the outputs that are summed directly.
  const Bytes taps_;
  const std::vector<float> zeros_;
  const std::vector<float> bias_;
  std::vector<float> input_scales_;
  std::vector<float> output_scales_;
  std::vector<float> drifts_;
  const WinogradFilters filters_;
};

// Filters that are pruned, or that have few taps as a shift has, would mostly be summed directly.
// This looks at a sample, because it only decides the speed.
bool HasFullFilters(const LayerWeights& weights, const float* taps) {
  constexpr size_t kSample = 32;
  const size_t inputs = weights.shape()[3];
  size_t thin = 0;
  for (size_t i = 0; i < kSample; ++i) {
    const float* filter = taps + weights.outputs() * i / kSample * 9 * inputs;
    double smallest = 0;
    double all = 0;
    for (size_t c = 0; c < inputs; ++c) {
      float least = INFINITY;
      for (size_t tap = 0; tap < 9; ++tap) {
        least = std::min(least, std::fabs(filter[tap * inputs + c]));
        all += std::fabs(filter[tap * inputs + c]);
      }
      smallest += least;
    }
    // Among trained or random weights, the smallest of nine is about a sixth of their mean.
    thin += smallest < all / 9 / 24;
  }
  return thin <= kSample / 8;
}

bool SuitsWinograd(const Graph& graph, const Op& op) {
  if (op.kind != OpKind::kConv) return false;
  const Window& window = op.As<Window>();
  const Shape& weight = graph.ShapeOf(op.inputs[1]);
  return window.strides == Shape{1, 1} && window.dilations == Shape{1, 1} && window.groups == 1 &&
         weight[2] == 3 && weight[3] == 3 &&
         size_t(std::min(weight[0], weight[1])) >= kMinChannels && size_t(weight[1]) <= kMaxInputs;
}

// Larger tiles save more multiplications, but have larger weights, and a small image spends its
// time on reading those.
const WinogradTransforms* ChooseTransforms(const Graph& graph, const Op& op) {
  if (!SuitsWinograd(graph, op)) return nullptr;
  const Shape& weight = graph.ShapeOf(op.inputs[1]);
  const size_t channels = std::min(weight[0], weight[1]);
  const std::optional<Shape>& input = graph.values[op.inputs[0]].shape;
  const bool known = input && input->size() == 4 && (*input)[2] > 0 && (*input)[3] > 0;
  // Networks have the most channels where their images are smallest.
  if (!known) return channels >= 512 ? &Vectors().winograd2 : &Vectors().winograd4;
  for (const WinogradTransforms* transforms : {&Vectors().winograd4, &Vectors().winograd2}) {
    const size_t tiles = std::max<int64_t>((*input)[0], 1) *
                         CeilDivide((*input)[2], transforms->tile) *
                         CeilDivide((*input)[3], transforms->tile);
    if (tiles >= kMinTiles) return transforms;
  }
  return nullptr;
}

}  // namespace

bool PrefersWinogradToIntegers(const Graph& graph, const Op& op) {
  // Without an instruction for dot products, integers are not twice as fast as floats.
  if (!x86::HasSlowIntegers() || ChooseTransforms(graph, op) != &Vectors().winograd4) return false;
  const LayerWeights weights(graph, op, graph.ContentOf(op.inputs[1]), nullptr);
  Bytes storage;
  return HasFullFilters(weights, weights.Floats(storage));
}

std::unique_ptr<Layer> CreateWinogradLayer(const Graph& graph, const Op& op,
                                           const LayerWeights& weights) {
  const WinogradTransforms* transforms = ChooseTransforms(graph, op);
  if (!transforms) return nullptr;
  // These weights have to be reordered, so they are always in the storage.
  Bytes taps;
  if (!HasFullFilters(weights, weights.Floats(taps))) return nullptr;
  return std::make_unique<WinogradLayer>(*transforms, weights, std::move(taps));
}

std::unique_ptr<Layer> RestoreWinogradLayer(const Graph& graph, const Op& op,
                                            const LayerWeights& weights, ArchiveReader& archive) {
  const bool is_small = archive.IsAt("WIN2");
  if (!is_small && !archive.IsAt("WIN4")) return nullptr;
  RequireFit(SuitsWinograd(graph, op), op);
  Bytes taps = RestoreBytes(archive, is_small ? "WIN2" : "WIN4",
                            ElementCount(weights.shape()) * sizeof(float));
  return std::make_unique<WinogradLayer>(is_small ? Vectors().winograd2 : Vectors().winograd4,
                                         weights, std::move(taps), archive);
}

}  // namespace epforge::xnnpack
