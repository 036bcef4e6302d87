// The ranges that importers keep attributes within. Inference checks those that depend on shapes.

#include <algorithm>

#include "compiled/soundness.h"
#include "ops/definition.h"

namespace epforge {
namespace {

using K = OpKind;

// No product of two of these overflows.
constexpr int64_t kLargest = 1 << 28;

bool Within(int64_t number, int64_t least, int64_t most = kLargest) {
  return number >= least && number <= most;
}

// Each overload says whether the operation can have these attributes.
struct Judge {
  const Graph& graph;
  const Op& op;

  bool IsOneOf(KindSet kinds) const { return kinds.Has(op.kind); }

  // Inference fails for a kind whose attributes are missing. These read theirs only later.
  bool operator()(std::monostate) const {
    if (op.kind == K::kMatMul && op.inputs.size() > 2) {
      const Shape weight = graph.values[op.inputs[1]].shape.value_or(Shape());
      return weight.size() == 2 && graph.values[op.inputs[2]].shape == Shape{weight[1]};
    }
    return !IsOneOf({K::kAttention, K::kLayerNorm, K::kBatchNorm, K::kClip, K::kElu, K::kLeakyRelu,
                     K::kScatter, K::kBlockMatMul, K::kBlockWeights, K::kConv, K::kConvTranspose,
                     K::kGemm, K::kMaxPool, K::kAveragePool, K::kSumNorm, K::kChain});
  }
  bool operator()(const Coefficients&) const { return IsOneOf({K::kElu, K::kLeakyRelu}); }
  bool operator()(const Bounds&) const { return IsOneOf(K::kClip); }
  bool operator()(const GemmForm&) const { return IsOneOf(K::kGemm); }
  bool operator()(const Axes&) const { return IsOneOf(K::kTranspose); }
  bool operator()(const Bordering&) const { return IsOneOf(K::kPadOrCrop); }
  bool operator()(const Reshaping&) const { return IsOneOf(K::kReshape); }
  bool operator()(const AxisRange&) const { return IsOneOf(K::kShape); }
  bool operator()(const Sampling&) const { return IsOneOf(K::kGridSample); }
  bool operator()(const Merging&) const { return IsOneOf({K::kScatterElements, K::kScatterND}); }
  bool operator()(const Ranking&) const { return IsOneOf(K::kTopK); }
  bool operator()(const Scanning&) const { return IsOneOf(K::kCumSum); }
  bool operator()(const Equation&) const { return IsOneOf(K::kEinsum); }
  bool operator()(const Resampling& a) const { return IsOneOf(K::kResize) && a.scales.empty(); }

  // Only a plan has these.
  bool operator()(const SliceRange&) const { return false; }
  bool operator()(const Padding&) const { return false; }
  bool operator()(const Summing&) const { return false; }
  bool operator()(const Chaining&) const { return false; }

  bool operator()(const Axis&) const {
    return IsOneOf({K::kQuantize, K::kDequantize, K::kSoftmax, K::kLogSoftmax, K::kConcat,
                    K::kGather, K::kSplit, K::kGatherElements, K::kGatherND, K::kOneHot});
  }

  bool operator()(const Reduction&) const {
    return IsOneOf({K::kReduceMean, K::kReduceSum, K::kReduceMax, K::kReduceMin, K::kReduceProd,
                    K::kArgMax, K::kArgMin});
  }

  bool operator()(const Normalization& a) const {
    if (op.kind == K::kRmsNorm) return op.OutputCount() == op.inputs.size() - 1;
    return op.kind == K::kBatchNorm ? a.axis == 1
                                    : op.kind == K::kLayerNorm && op.inputs.size() == 1;
  }

  bool operator()(const Part& a) const {
    return IsOneOf(K::kSlice) && Within(a.count, 1) && Within(a.index, 0, a.count - 1);
  }

  bool operator()(const Window& a) const {
    const auto fits = [&](const Shape& list, int64_t least) {
      return list.size() == a.kernel.size() &&
             std::all_of(list.begin(), list.end(), [&](int64_t x) { return Within(x, least); });
    };
    // A convolution takes its kernel from its weight.
    const bool convolves = IsOneOf({K::kConv, K::kConvTranspose, K::kUnfold});
    return (convolves || IsOneOf({K::kMaxPool, K::kAveragePool})) && !a.channels_last &&
           fits(a.kernel, convolves ? kUnknownExtent : 1) && fits(a.strides, 1) &&
           fits(a.dilations, 1) && fits(a.pads_begin, 0) && fits(a.pads_end, 0) &&
           fits(a.output_padding, 0) && Within(a.groups, 1);
  }

  bool operator()(const Attending& a) const {
    // Only a plan stacks the inputs.
    return IsOneOf(K::kAttention) && op.inputs.size() == 3u + a.has_bias + a.has_mask &&
           a.layers.empty() && !a.interleaved;
  }

  bool operator()(const Causality& a) const {
    return IsOneOf(K::kCausalAttention) && Within(a.window, 0, INT64_MAX / 2);
  }

  bool operator()(const Rotating& a) const {
    return IsOneOf(K::kRotary) && Within(a.first_head, 0) && Within(a.heads, 0);
  }

  bool operator()(const Recurrent& a) const {
    const bool is_lstm = a.cell == Cell::kLstm;
    const bool has_extra = is_lstm || a.cell == Cell::kLinearGru;
    return IsOneOf(K::kRecurrence) && (is_lstm || !a.has_peepholes) &&
           op.inputs.size() == 3u + has_extra + a.has_peepholes + a.has_lengths &&
           op.OutputCount() == 2u + is_lstm;
  }

  bool operator()(const Blocks& a) const {
    if (a.bits != 4 && a.bits != 8) return false;
    if (op.kind == K::kUnpack) return true;
    if (op.kind != K::kBlockMatMul || !Within(a.size, 16) || (a.size & (a.size - 1)) != 0 ||
        !Within(a.depth, 1)) {
      return false;
    }
    const auto is_constant = [&](ValueId id) { return graph.values[id].constant; };
    if (!std::all_of(op.inputs.begin() + 1, op.inputs.end(), is_constant)) return false;
    const int64_t blocks = graph.CountOf(op.inputs[2]);
    return blocks > 0 && blocks % a.PerRow() == 0 &&
           graph.CountOf(op.inputs[1]) == ElementCount({blocks, a.size * a.bits / 8}) &&
           (op.inputs.size() == 3 || graph.CountOf(op.inputs[3]) == blocks);
  }
};

}  // namespace

void CheckAttributes(const Graph& graph, const Op& op) {
  if (!std::visit(Judge{graph, op}, op.attributes)) {
    Fail("its attributes do not suit a ", Name(op.kind));
  }
}

}  // namespace epforge
