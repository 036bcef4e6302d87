#include "layers/layer.h"

#include <cmath>
#include <utility>

#include "layers/depthwise.h"
#include "layers/dynamic.h"
#include "layers/one_row.h"
#include "layers/product.h"
#include "layers/transposed.h"
#include "layers/winograd.h"
#include "ops/definition.h"
#include "simd/kernels.h"
#include "x86/microkernels.h"

namespace epforge::xnnpack {
namespace {

// No sum of this many products of bytes overflows an int32, with a bias of up to kMaxIntegerBias.
constexpr size_t kMaxIntegerDepth = x86::kMaxIntegerDepth;
constexpr double kMaxIntegerBias = 1 << 30;

enum class Arithmetic { kFloat, kInteger, kDynamic };

Arithmetic ArithmeticOf(const Op& op, const LayerWeights& weights) {
  const bool shallow = weights.Depth(4) <= kMaxIntegerDepth;
  if (!op.quantized || !shallow || !weights.AreSymmetric()) return Arithmetic::kFloat;
  if (op.quantized->output) return Arithmetic::kInteger;
  return op.quantized->dynamic ? Arithmetic::kDynamic : Arithmetic::kFloat;
}

Tag TagOf(Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::kFloat) return "XF32";
  return arithmetic == Arithmetic::kInteger ? "XQS8" : "XQD8";
}

// A sum that is coarser than the output would make a rounded bias show.
bool FitsIntegerKernels(const Op& op, const LayerWeights& weights) {
  if (ArithmeticOf(op, weights) != Arithmetic::kInteger) return false;
  const std::vector<float> scales = weights.Scales();
  const std::vector<double> bias = weights.Bias();
  for (size_t i = 0; i < scales.size(); ++i) {
    const float step = op.QuantizationOf(0)->scales[0] * scales[i];
    const float ratio = step / op.quantized->output->scales[0];
    const bool fits = std::isnormal(step) && ratio >= 0x1p-32f && ratio <= 1 &&
                      std::fabs(bias[i] / step) <= kMaxIntegerBias;
    if (!fits) return false;
  }
  return true;
}

// A node of XNNPACK's.
class PackedLayer final : public Layer {
 public:
  PackedLayer(const Graph& graph, const Op& op, const LayerWeights& weights)
      : PackedLayer(graph, op, weights, ArithmeticOf(op, weights)) {
    const bool floats = arithmetic_ == Arithmetic::kFloat;
    StoreBias(weights.Bias());
    Bytes storage;
    kernel_ =
        floats ? static_cast<const void*>(weights.Floats(storage)) : weights.Integers(storage);
    if (arithmetic_ == Arithmetic::kDynamic) outliers_ = TakeOutliers(weights, kernel_, storage);
    packed_ = Trial(op)->Pack();
    if (packed_.needs_original) {
      original_ = Bytes(kernel_, OriginalBytes());
    } else if (!floats) {
      AdaptPanels(shape_.size() == 2 ? 1 : op.As<Window>().groups, weights.Depth(4));
    }
    Finish(op);
  }

  PackedLayer(const Graph& graph, const Op& op, const LayerWeights& weights, Arithmetic arithmetic,
              ArchiveReader& archive)
      : PackedLayer(graph, op, weights, arithmetic) {
    bias_ = RestoreBytes(archive, TagOf(arithmetic), outputs_ * sizeof(float));
    if (arithmetic == Arithmetic::kDynamic) outliers_ = RestoreOutliers(weights, archive);
    if (archive.IsAt("ORIG")) {
      original_ = RestoreBytes(archive, "ORIG", OriginalBytes());
      kernel_ = original_.data();
      packed_ = Trial(op)->Pack();
      RequireFit(packed_.needs_original, op);
    } else {
      // Of the weights, XNNPACK needs only an address to say how it would pack them.
      kernel_ = bias_.data();
      const PackedForm form = Trial(op)->Measure();
      RequireFit(form.bytes > 0, op);
      if (archive.TakeList<uint32_t>("SEED", 1)[0] != form.seed) {
        FailUnsuited("was made for another machine: XNNPACK packs ", op.node, " differently here");
      }
      packed_ = {RestoreBytes(archive, "PNLS", form.bytes), form.seed};
    }
    Finish(op);
  }

  // Where XNNPACK packs the weights anew for each plan, only the originals are of use.
  void Save(ArchiveWriter& archive) const override {
    SaveBytes(archive, TagOf(arithmetic_), bias_);
    if (arithmetic_ == Arithmetic::kDynamic) archive.Put("OUTL", outliers_);
    if (packed_.needs_original) return SaveBytes(archive, "ORIG", original_);
    archive.Put("SEED", &packed_.seed, sizeof packed_.seed);
    SaveBytes(archive, "PNLS", packed_.bytes);
  }

  bool TakesResidual() const override { return takes_residual_; }

  void Lower(Lowering& lowering) const override {
    const Op& op = lowering.op;
    const int64_t rows = lowering.graph.CountOf(op.output) / outputs_;
    if (rows == 1 && takes_residual_ &&
        LowerOneRow(lowering, packed_.bytes.data(), depth_, outputs_))
      return;
    if (op.epilogue.residual) return LowerWithResidual(lowering, rows);
    if (arithmetic_ == Arithmetic::kDynamic) {
      return LowerDynamicProduct(lowering, packed_.bytes.data(), outliers_, depth_, outputs_);
    }
    const bool is_matrix = shape_.size() == 2;
    const Shape input =
        is_matrix ? Shape{rows, shape_[!transposed_]} : PlanarImage(lowering.InputShape());
    const Shape output =
        is_matrix ? Shape{rows, shape_[transposed_]} : PlanarImage(lowering.OutputShape());
    if (kind_ == OpKind::kConvTranspose) {
      const Shape strides = Planar(op.As<Window>()).strides;
      if (output[1] < strides[0] || output[2] < strides[1]) {
        return LowerWithCrop(lowering, input, output);
      }
    }
    lowering.define = [=, &op](Subgraph& subgraph) {
      subgraph.Reuse(kernel_, packed_);
      Define(subgraph, op, input, subgraph.Output(op.output, output, output_), op.epilogue);
    };
  }

 private:
  PackedLayer(const Graph& graph, const Op& op, const LayerWeights& weights, Arithmetic arithmetic)
      : kind_(op.kind),
        arithmetic_(arithmetic),
        shape_(weights.shape()),
        outputs_(weights.outputs()),
        depth_(weights.Depth()),
        transposed_(weights.transposed()),
        input_(Element::OfInput(graph, op, 0)),
        output_(Element::OfOutput(graph, op)) {
    if (arithmetic_ != Arithmetic::kFloat) scales_ = weights.Scales();
    if (arithmetic_ != Arithmetic::kInteger) return;
    for (float scale : scales_) bias_scales_.push_back(input_.scale * scale);
  }

  size_t OriginalBytes() const {
    return ElementCount(shape_) * (arithmetic_ == Arithmetic::kFloat ? sizeof(float) : 1);
  }

  // The node by itself. The form of packed weights does not depend on the image's size.
  std::unique_ptr<Subgraph> Trial(const Op& op) const {
    const auto* window = std::get_if<Window>(&op.attributes);
    const int64_t outputs = outputs_;
    const Shape input =
        window ? Shape{1, 1, 1, shape_[3] * window->groups} : Shape{1, shape_[!transposed_]};
    const Shape output = window ? Shape{1, 1, 1, outputs} : Shape{1, outputs};
    auto trial = std::make_unique<Subgraph>(2);
    Define(*trial, op, input, trial->Output(op.output, output, output_), {});
    return trial;
  }

  void Finish(const Op& op) {
    // XNNPACK knows the weights by this address, whether or not it reads them.
    kernel_ = (packed_.needs_original ? original_ : packed_.bytes).data();

    const auto* window = std::get_if<Window>(&op.attributes);
    const Shape ones(window ? window->kernel.size() : 0, 1);
    const Shape zeros(ones.size(), 0);
    const bool is_product = !window || (kind_ == OpKind::kConv && window->groups == 1 &&
                                        depth_ == size_t(shape_[3]) && window->strides == ones &&
                                        window->pads_begin == zeros && window->pads_end == zeros);
    // On Arm, XNNPACK has other microkernels, and so another form, for fewer outputs than a panel.
    takes_residual_ = arithmetic_ == Arithmetic::kFloat && is_product && !packed_.needs_original &&
                      outputs_ >= Product(depth_, outputs_).panel();
  }

  void AdaptPanels(size_t groups, size_t depth) {
    if (!x86::Integers()) return;
    using x86::Inputs;
    const Inputs fixed = input_.zero_point == INT8_MIN ? Inputs::kFromZero : Inputs::kOther;
    x86::Integers()->adapt_panels(packed_.bytes.data(),
                                  groups * CeilDivide(outputs_ / groups, x86::kPanel), depth,
                                  arithmetic_ == Arithmetic::kDynamic ? Inputs::kDynamic : fixed);
  }

  void StoreBias(const std::vector<double>& bias) {
    bias_ = Bytes(outputs_ * sizeof(float));
    for (size_t i = 0; i < outputs_; ++i) {
      if (arithmetic_ == Arithmetic::kInteger) {
        bias_.data<int32_t>()[i] = std::lrint(bias[i] / bias_scales_[i]);
      } else {
        bias_.data<float>()[i] = bias[i];
      }
    }
  }

  void Define(Subgraph& subgraph, const Op& op, const Shape& input_shape, Subgraph::Tensor output,
              Epilogue clamp) const {
    Subgraph::Tensor input = subgraph.Input(op.inputs[0], input_shape, input_);
    if (arithmetic_ == Arithmetic::kDynamic) {
      const Subgraph::Tensor rounded = subgraph.Temporary(input_shape, {xnn_datatype_qdint8});
      subgraph.Unary(xnn_unary_convert, std::exchange(input, rounded), rounded);
    }
    const Subgraph::Tensor kernel =
        subgraph.Constant(kernel_, shape_, xnn_datatype_qcint8, scales_, transposed_);
    const Subgraph::Tensor bias = subgraph.Constant(bias_.data(), {shape_[transposed_]},
                                                    xnn_datatype_qcint32, bias_scales_, 0);
    if (shape_.size() == 2) {
      EPFORGE_XNN(xnn_define_fully_connected, subgraph.get(), clamp.low, clamp.high, input, kernel,
                  bias, output, transposed_ ? XNN_FLAG_TRANSPOSE_WEIGHTS : 0);
      return;
    }
    const Window w = Planar(op.As<Window>());
    if (kind_ == OpKind::kConv) {
      EPFORGE_XNN(xnn_define_convolution_2d, subgraph.get(), w.pads_begin[0], w.pads_end[1],
                  w.pads_end[0], w.pads_begin[1], shape_[1], shape_[2], w.strides[0], w.strides[1],
                  w.dilations[0], w.dilations[1], w.groups, shape_[3], outputs_ / w.groups,
                  clamp.low, clamp.high, input, kernel, bias, output, 0);
    } else {
      EPFORGE_XNN(xnn_define_deconvolution_2d, subgraph.get(), w.pads_begin[0], w.pads_end[1],
                  w.pads_end[0], w.pads_begin[1], w.output_padding[0], w.output_padding[1],
                  shape_[1], shape_[2], w.strides[0], w.strides[1], w.dilations[0], w.dilations[1],
                  w.groups, shape_[3], outputs_ / w.groups, clamp.low, clamp.high, input, kernel,
                  bias, output, 0);
    }
  }

  // XNNPACK's transposed convolution writes out of bounds if its pads leave less than a stride of
  // the output. So it gets no pads, and a slice takes their place.
  void LowerWithCrop(Lowering& lowering, const Shape& input, const Shape& output) const {
    Op unpadded = lowering.op;
    Window& window = unpadded.As<Window>();
    window = Planar(window);
    const Sizes starts = SizesOf({0, window.pads_begin[0], window.pads_begin[1], 0});
    Shape whole = output;
    for (size_t axis : {0, 1}) whole[axis + 1] += window.pads_begin[axis] + window.pads_end[axis];
    window.pads_begin = window.pads_end = {0, 0};
    lowering.define = [=](Subgraph& subgraph) {
      const Subgraph::Tensor spread = subgraph.Temporary(whole);
      subgraph.Reuse(kernel_, packed_);
      Define(subgraph, unpadded, input, spread, unpadded.epilogue);
      EPFORGE_XNN(xnn_define_static_slice, subgraph.get(), starts.size(), starts.data(),
                  SizesOf(output).data(), spread, subgraph.Output(unpadded.output, output), 0);
    };
  }

  // The residual is added to each tile while that is in the cache.
  void LowerWithResidual(Lowering& lowering, size_t rows) const {
    const Product product(depth_, outputs_);
    const void* packed = packed_.bytes.data();
    const Tiling tiling(rows, product.tile_rows(), product.Columns(packed), lowering.threads);
    lowering.run = [=, &op = lowering.op, &vectors = Vectors()](const Frame& frame) {
      float* output = frame.At<float>(op.output);
      const float* residual = frame.At<float>(op.inputs.back());
      tiling.Run(frame.threads, [&](Tile tile) {
        product.Multiply(tile, frame.At<float>(op.inputs[0]), packed, output);
        for (size_t row = tile.row; row < tile.row + tile.rows; ++row) {
          const size_t start = row * outputs_ + tile.column;
          vectors.add_clamp(output + start, residual + start, output + start, tile.columns,
                            op.epilogue.low, op.epilogue.high);
        }
      });
    };
  }

  const OpKind kind_;
  const Arithmetic arithmetic_;
  const Shape shape_;
  const size_t outputs_;
  const size_t depth_;
  const bool transposed_;
  const Element input_;
  const Element output_;
  std::vector<float> scales_;
  std::vector<float> bias_scales_;
  std::vector<Outlier> outliers_;
  Bytes bias_;
  const void* kernel_;
  Bytes original_;
  Packed packed_;
  bool takes_residual_;
};

// A model that fails these is wrong, and its plan will say how.
bool ShapesFit(const Graph& graph, const Op& op) {
  const Shape& weight = graph.ShapeOf(op.inputs[1]);
  const auto* window = std::get_if<Window>(&op.attributes);
  if (ElementCount(weight) == 0 || weight.size() != 2 + (window ? window->kernel.size() : 0)) {
    return false;
  }
  if (window && weight[0] % window->groups != 0) return false;
  if (op.inputs.size() == 2) return true;
  const int64_t outputs = LayerWeights(graph, op, nullptr, nullptr).outputs();
  const Shape& bias = graph.ShapeOf(op.inputs[2]);
  return ElementCount(bias) == 1 || (ElementCount(bias) == outputs && bias.back() == outputs);
}

}  // namespace

bool HasFormOfLayer(const Graph& graph, const Op& op) {
  if (!Is(op, kHasWeights) || !ShapesFit(graph, op)) return false;
  const auto* form = std::get_if<GemmForm>(&op.attributes);
  return !form || (!form->transpose_a && form->alpha == 1);
}

bool IsLayer(const Graph& graph, const Op& op) {
  const auto constant = [&](ValueId id) { return graph.ContentOf(id) != nullptr; };
  if (!Is(op, kHasWeights) || !std::all_of(op.inputs.begin() + 1, op.inputs.end(), constant) ||
      !HasFormOfLayer(graph, op)) {
    return false;
  }
  if (!op.quantized || !op.quantized->output) return true;
  const void* bias = op.inputs.size() > 2 ? graph.ContentOf(op.inputs[2]) : nullptr;
  return FitsIntegerKernels(op, LayerWeights(graph, op, graph.ContentOf(op.inputs[1]), bias));
}

std::unique_ptr<Layer> CreateLayer(const Graph& graph, const Op& op, const void* weight,
                                   const void* bias, bool winograd) {
  const LayerWeights weights(graph, op, weight, bias);
  std::unique_ptr<Layer> layer;
  if (ArithmeticOf(op, weights) == Arithmetic::kFloat) {
    layer = CreateDynamicFloatLayer(op, weights);
    if (!layer) layer = CreateDepthwiseLayer(op, weights);
    if (!layer) layer = CreatePlainTransposedLayer(op, weights);
    if (!layer && winograd) layer = CreateWinogradLayer(graph, op, weights);
  }
  return layer ? std::move(layer) : std::make_unique<PackedLayer>(graph, op, weights);
}

std::unique_ptr<Layer> RestoreLayer(const Graph& graph, const Op& op, ArchiveReader& archive) {
  const LayerWeights weights(graph, op, nullptr, nullptr);
  Arithmetic arithmetic = Arithmetic::kInteger;
  if (!op.quantized || !op.quantized->output) {
    std::unique_ptr<Layer> layer = RestoreDynamicFloatLayer(op, weights, archive);
    if (!layer) layer = RestoreDepthwiseLayer(op, weights, archive);
    if (!layer) layer = RestorePlainTransposedLayer(op, weights, archive);
    if (!layer) layer = RestoreWinogradLayer(graph, op, weights, archive);
    if (layer) return layer;
    arithmetic = op.quantized && op.quantized->dynamic ? Arithmetic::kDynamic : Arithmetic::kFloat;
  }
  RequireFit(arithmetic == Arithmetic::kFloat ||
                 (op.QuantizationOf(1) && op.kind != OpKind::kConvTranspose &&
                  weights.Depth(4) <= kMaxIntegerDepth),
             op);
  return std::make_unique<PackedLayer>(graph, op, weights, arithmetic, archive);
}

}  // namespace epforge::xnnpack
