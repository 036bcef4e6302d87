// Which kernels each ONNX operator needs, so that a reduced build can leave out the others.
#pragma once

#include <iterator>
#include <string_view>

#include "graph/op.h"

namespace epforge {

#define EPFORGE_NAME(name) #name,
inline constexpr std::string_view kKindNames[] = {EPFORGE_OP_KINDS(EPFORGE_NAME)};
#undef EPFORGE_NAME

class KindSet {
 public:
  constexpr KindSet() = default;
  constexpr KindSet(OpKind kind) { words_[Index(kind) / 64] = uint64_t{1} << Index(kind) % 64; }
  constexpr KindSet(std::initializer_list<KindSet> sets) {
    for (const KindSet& set : sets) {
      for (size_t i = 0; i < kWords; ++i) words_[i] |= set.words_[i];
    }
  }
  static constexpr KindSet All() {
    KindSet all;
    for (uint64_t& word : all.words_) word = ~uint64_t{0};
    return all;
  }
  constexpr bool Has(OpKind kind) const { return words_[Index(kind) / 64] >> Index(kind) % 64 & 1; }

 private:
  static constexpr size_t kWords = std::size(kKindNames) / 64 + 1;
  static constexpr size_t Index(OpKind kind) { return static_cast<size_t>(kind); }
  uint64_t words_[kWords] = {};
};

// Passes may put these into any plan, without asking the backend.
inline constexpr KindSet kAlwaysNeeded{OpKind::kConstant, OpKind::kExpand, OpKind::kReshape,
                                       OpKind::kTranspose};

struct Needs {
  std::string_view op_type;
  KindSet kinds;
};

// The operators that need more than the operation of their own name.
inline constexpr Needs kNeeds[] = {
    {"AveragePool", {OpKind::kAveragePool, OpKind::kSlice, OpKind::kWhere}},
    {"BatchNormalization", {OpKind::kBatchNorm, OpKind::kCast}},
    {"Clip", {OpKind::kClip, OpKind::kMax, OpKind::kMin, OpKind::kEqual, OpKind::kWhere}},
    {"ConstantOfShape", OpKind::kExpand},
    {"Conv", {OpKind::kConv, OpKind::kSlice}},
    {"Dropout", OpKind::kExpand},
    {"Flatten", OpKind::kReshape},
    {"Gelu", {OpKind::kGelu, OpKind::kGeluTanh}},
    {"GlobalAveragePool", OpKind::kReduceMean},
    {"GlobalMaxPool", OpKind::kReduceMax},
    {"HardSigmoid", {OpKind::kHardSwish, OpKind::kMul, OpKind::kAdd, OpKind::kClip, OpKind::kCast}},
    {"Identity", OpKind::kReshape},
    {"InstanceNormalization", {OpKind::kLayerNorm, OpKind::kMul, OpKind::kAdd, OpKind::kCast}},
    {"LayerNormalization", {OpKind::kLayerNorm, OpKind::kMul, OpKind::kAdd, OpKind::kCast}},
    {"Less", OpKind::kGreater},
    {"LessOrEqual", OpKind::kGreaterOrEqual},
    {"MaxPool", {OpKind::kMaxPool, OpKind::kSlice}},
    {"Mean", {OpKind::kAdd, OpKind::kDiv, OpKind::kCast}},
    {"PRelu", {OpKind::kMul, OpKind::kGreater, OpKind::kWhere}},
    {"Pad", {OpKind::kPad, OpKind::kSlice, OpKind::kGather}},
    {"Pow", {OpKind::kPow, OpKind::kCast}},
    {"Range", OpKind::kConstant},
    {"Resize", {OpKind::kGather, OpKind::kMul, OpKind::kAdd, OpKind::kCast}},
    {"Selu", OpKind::kElu},
    {"Shape", OpKind::kConstant},
    {"Size", OpKind::kConstant},
    {"Slice", {OpKind::kSlice, OpKind::kFlip}},
    {"Split", OpKind::kSlice},
    {"Squeeze", OpKind::kReshape},
    {"Sum", {OpKind::kAdd, OpKind::kCast}},
    {"Tile", OpKind::kExpand},
    {"Unsqueeze", OpKind::kReshape},
    {"Upsample", {OpKind::kGather, OpKind::kMul, OpKind::kAdd, OpKind::kCast}},
    // Add turns uint8 into int8, for a backend that prefers that.
    {"DequantizeLinear", {OpKind::kDequantize, OpKind::kAdd}},
    {"DynamicQuantizeLinear",
     {OpKind::kDynamicScale, OpKind::kDynamicZeroPoint, OpKind::kQuantize, OpKind::kAdd}},
    {"QuantizeLinear", {OpKind::kQuantize, OpKind::kAdd}},
    // With the fused form of the pattern that each is a part of.
    {"Erf", {OpKind::kErf, OpKind::kGelu}},
    {"MatMulInteger", {OpKind::kMatMulInteger, OpKind::kMatMul}},
    {"Sigmoid", {OpKind::kSigmoid, OpKind::kSilu}},
    {"Softmax", {OpKind::kSoftmax, OpKind::kAttention}},
    {"Sqrt", {OpKind::kSqrt, OpKind::kLayerNorm}},
    {"Tanh", {OpKind::kTanh, OpKind::kGeluTanh}},
};

// ImportNode holds every importer to this. It is empty for an operator that has no importer.
constexpr KindSet NeedsOf(std::string_view op_type) {
  for (const Needs& needs : kNeeds) {
    if (needs.op_type == op_type) return needs.kinds;
  }
  for (size_t i = 0; i < std::size(kKindNames); ++i) {
    if (kKindNames[i] == op_type) return static_cast<OpKind>(i);
  }
  return {};
}

}  // namespace epforge
