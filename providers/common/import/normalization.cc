// Normalisations and Softmax.

#include "ops/normalization.h"

#include "import/extents.h"
#include "import/registry.h"

namespace epforge {
namespace {

// Each neighbour is an operation of its own.
constexpr int64_t kMaxNeighbours = 255;

float Epsilon(const Builder& b) {
  return b.node().Float("epsilon", b.node().domain.empty() ? 1e-5f : 1e-12f);
}

void ImportBatchNormalization(Builder& b) {
  const Node& node = b.node();
  if (node.Int("training_mode", 0) || node.outputs.size() > 1)
    Refuse(Cause::kAttribute, "it is in training mode");
  if (!node.Int("spatial", 1)) Refuse(Cause::kAttribute, "spatial=0 is not implemented");
  const DataType type = b.InputType(0);
  // Statistics that are wider than the input must not lose their precision.
  DataType working = type;
  for (size_t i = 1; i < 5; ++i) {
    if (SizeOf(b.InputType(i)) > SizeOf(working)) working = b.InputType(i);
  }
  std::vector<ValueId> inputs;
  for (size_t i = 0; i < 5; ++i) inputs.push_back(b.Cast(b.Input(i), working));
  b.SetOutput(b.Cast(b.Emit(b.kind(), inputs, Normalization{1, Epsilon(b)}), type));
}

// Without scale and bias: fusion adds them wherever their shapes suit the kernel.
ValueId Standardize(Builder& b, ValueId x, int64_t axis) {
  return b.Emit(OpKind::kLayerNorm, {x}, Normalization{axis, Epsilon(b)});
}

void ImportLayerNormalization(Builder& b) {
  // In ORT's own form of the operator, from before opset 17, the scale gives the result's type.
  const DataType type = b.InputType(1);
  const ValueId x = SizeOf(type) > SizeOf(b.InputType(0)) ? b.Cast(b.Input(0), type) : b.Input(0);
  ValueId result = b.Cast(Standardize(b, x, b.node().Int("axis", -1)), type);
  result = b.Emit(OpKind::kMul, {result, b.Input(1)});
  if (b.node().HasInput(2)) result = b.Emit(OpKind::kAdd, {result, b.Input(2)});
  b.SetOutput(result);
}

// Applies the scale and the bias of each channel.
void SetScaledByChannel(Builder& b, ValueId standardized) {
  const ValueId shape = b.ShapeOf(b.Input(0));
  const auto per_channel = [&](size_t input) {
    return b.Emit(OpKind::kReshape, {b.Widened(b.Input(input))}, Reshaping{ViewRule::kPerChannel},
                  {shape});
  };
  const ValueId scaled = b.Mul(standardized, per_channel(1));
  b.SetRounded(b.Add(scaled, per_channel(2)));
}

void ImportInstanceNormalization(Builder& b) {
  SetScaledByChannel(b, Standardize(b, b.Widened(b.Input(0)), 2));
}

void ImportGroupNormalization(Builder& b) {
  if (b.node().version < 21) Refuse(Cause::kOpset, "ONNX has withdrawn its form before opset 21");
  const int64_t groups = b.node().Int("num_groups", 0);
  if (groups < 1) Refuse(Cause::kInvalid, "num_groups is not valid");
  const ValueId x = b.Widened(b.Input(0));
  const ValueId grouped = b.Reshape(
      x, List(b, {Extent(b, x, 0), b.Ints({groups}),
                  b.WithScalar(OpKind::kDiv, Extent(b, x, 1), groups), b.ShapeOf(x, {2})}));
  SetScaledByChannel(b, b.Reshape(Standardize(b, grouped, 2), b.ShapeOf(x)));
}

// Whether the scale at this input suits the kind RmsNorm.
bool ScalesRows(const Builder& b, size_t scale) {
  const std::optional<Shape>& shape = b.graph().values[b.Input(scale)].shape;
  return kAllFloats.Has(b.InputType(0)) && b.InputType(scale) == b.InputType(0) && shape &&
         shape->size() == 1 && shape->front() > 1;
}

// Also for ORT's own SimplifiedLayerNormalization, which is in ONNX's domain.
void ImportRmsNormalization(Builder& b) {
  if (b.node().Int("stash_type", 1) == static_cast<int>(DataType::kDouble)) {
    Refuse(Cause::kAttribute, "a stash_type of double is not implemented");
  }
  const Normalization form{b.node().Int("axis", -1), Epsilon(b)};
  b.SetRounded(form.axis == -1 && ScalesRows(b, 1)
                   ? b.Emit(OpKind::kRmsNorm, {b.Input(0), b.Input(1)}, form)
                   : ByRootMeanSquare(b, b.Input(0), b.Input(1), form));
  b.RefuseUnread();
}

// With the scale at this input, and any bias at the next.
ValueId NormalizeRows(Builder& b, ValueId x, size_t scale) {
  const ValueId scaled = b.Mul(Standardize(b, x, -1), b.Widened(b.Input(scale)));
  return b.node().HasInput(scale + 1) ? b.Add(scaled, b.Widened(b.Input(scale + 1))) : scaled;
}

// The sum of the input, the skip and any bias, which is also the fourth output.
ValueId Skipped(Builder& b, size_t bias) {
  const ValueId x = b.Widened(b.Input(0));
  ValueId sum = b.Add(x, b.Widened(b.Input(1)));
  if (b.node().HasInput(bias)) sum = b.Add(sum, b.Widened(b.Input(bias)));
  // A view, since the sum is used again.
  if (b.node().HasOutput(3)) b.SetRounded(b.Emit(OpKind::kReshape, {sum}), 3);
  return sum;
}

void ImportSkipLayerNormalization(Builder& b) { b.SetRounded(NormalizeRows(b, Skipped(b, 4), 2)); }

void ImportSkipRmsNormalization(Builder& b) {
  const Normalization form{-1, Epsilon(b)};
  if (b.node().HasInput(3) || !ScalesRows(b, 2)) {
    return b.SetRounded(ByRootMeanSquare(b, Skipped(b, 3), b.Input(2), form));
  }
  const Builder::Values results =
      b.EmitSeveral(2, OpKind::kRmsNorm, {b.Input(0), b.Input(2), b.Input(1)}, form);
  b.SetOutput(results[0]);
  b.SetOutput(results[1], 3);
}

void ImportEmbedLayerNormalization(Builder& b) {
  enum { kWordIds, kSegmentIds, kWords, kPositions, kSegments, kScale, kMask = 7, kPositionIds };
  const Node& node = b.node();
  const ValueId ids = b.Input(kWordIds);
  const auto look_up = [&](size_t table, ValueId indices) {
    return b.Widened(Taken(b, b.Input(table), indices));
  };
  const ValueId words = look_up(kWords, ids);
  const ValueId positions =
      node.HasInput(kPositionIds) ? b.Input(kPositionIds) : Counting(b, Extent(b, ids, 1));
  ValueId sum = b.Add(words, look_up(kPositions, positions));
  if (node.HasInput(kSegmentIds)) sum = b.Add(sum, look_up(kSegments, b.Input(kSegmentIds)));
  b.SetRounded(NormalizeRows(b, sum, kScale));
  if (node.HasOutput(2)) b.SetRounded(sum, 2);

  // ORT's CPU provider gives the lengths, whatever this says.
  node.Find("mask_index_type");
  const ValueId mask = b.Optional(kMask);
  if (!node.HasOutput(1)) return;
  const ValueId zero = b.Scalar(DataType::kInt32, 0);
  if (mask == kNoValue) {
    b.SetOutput(b.Emit(OpKind::kExpand, {zero}, {}, {Extent(b, ids, 0)}), 1);
    return;
  }
  const ValueId counts = b.Cast(b.WithScalar(OpKind::kEqual, mask, 1), DataType::kInt32);
  b.SetOutput(b.Emit(OpKind::kReduceSum, {counts}, Reduction{/*drops_axes=*/true, 1}), 1);
}

void ImportLpNormalization(Builder& b) {
  const int64_t p = b.node().Int("p", 2);
  if (p != 1 && p != 2) Refuse(Cause::kInvalid, "p is neither 1 nor 2");
  const ValueId x = b.Widened(b.Input(0));
  const ValueId terms = p == 1 ? b.Emit(OpKind::kAbs, {x}) : b.Mul(x, x);
  ValueId norm =
      b.Emit(OpKind::kReduceSum, {terms}, Reduction{}, {b.Ints({b.node().Int("axis", -1)})});
  if (p == 2) norm = b.Emit(OpKind::kSqrt, {norm});
  const ValueId is_zero = b.WithScalar(OpKind::kEqual, norm, 0);
  b.SetRounded(b.Where(is_zero, b.Like(x, 0), b.Emit(OpKind::kDiv, {x, norm})));
}

void ImportLrn(Builder& b) {
  const Node& node = b.node();
  const int64_t size = node.Int("size", 0);
  if (size < 1 || size > kMaxNeighbours) {
    Refuse(Cause::kAttribute, "its size is not from 1 to ", kMaxNeighbours);
  }
  const ValueId x = b.Widened(b.Input(0));
  const ValueId squares = Extended(b, b.Mul(x, x), 1, b.Ints({(size - 1) / 2, size / 2}), 0);
  ValueId sum = Cut(b, squares, 1, b.Ints({size - 1}));
  for (int64_t i = 0; i + 1 < size; ++i) {
    sum = b.Add(sum, Cut(b, squares, 1, b.Ints({i}), b.Ints({i + 1 - size})));
  }
  sum = b.WithScalar(OpKind::kMul, sum, node.Float("alpha", 1e-4f) / size);
  sum = b.WithScalar(OpKind::kAdd, sum, node.Float("bias", 1));
  b.SetRounded(b.Mul(x, b.WithScalar(OpKind::kPow, sum, -node.Float("beta", 0.75f))));
}

void ImportSoftmax(Builder& b) {
  const ValueId x = b.Input(0);
  if (b.node().version >= 13) {
    b.SetOutput(b.Emit(b.kind(), {x}, Axis{b.node().Int("axis", -1)}));
    return;
  }
  // Older opsets normalise over all axes from `axis` on.
  const ValueId rows =
      b.Emit(OpKind::kReshape, {x}, Reshaping{ViewRule::kRows, b.node().Int("axis", 1)});
  const ValueId normalized = b.Emit(b.kind(), {rows}, Axis{1});
  b.SetOutput(b.Reshape(normalized, b.ShapeOf(x)));
}

constexpr Importer kImporters[] = {
    {"BatchNormalization", OpKind::kBatchNorm, ImportBatchNormalization, OpKind::kCast},
    {"GroupNormalization",
     OpKind::kLayerNorm,
     ImportGroupNormalization,
     {OpKind::kMul, OpKind::kAdd, OpKind::kDiv, OpKind::kConcat}},
    {"InstanceNormalization",
     OpKind::kLayerNorm,
     ImportInstanceNormalization,
     {OpKind::kMul, OpKind::kAdd, OpKind::kCast}},
    {"LRN",
     OpKind::kPow,
     ImportLrn,
     {OpKind::kMul, OpKind::kAdd, OpKind::kSlice, OpKind::kPad, OpKind::kPadOrCrop}},
    {"LayerNormalization",
     OpKind::kLayerNorm,
     ImportLayerNormalization,
     {OpKind::kMul, OpKind::kAdd, OpKind::kCast}},
    {"LogSoftmax", OpKind::kLogSoftmax, ImportSoftmax},
    {"LpNormalization",
     OpKind::kSqrt,
     ImportLpNormalization,
     {OpKind::kAbs, OpKind::kMul, OpKind::kReduceSum, OpKind::kEqual, OpKind::kWhere,
      OpKind::kDiv}},
    {"RMSNormalization",
     OpKind::kSqrt,
     ImportRmsNormalization,
     {OpKind::kRmsNorm, OpKind::kMul, OpKind::kReduceMean, OpKind::kAdd, OpKind::kDiv}},
    {"SimplifiedLayerNormalization",
     OpKind::kSqrt,
     ImportRmsNormalization,
     {OpKind::kRmsNorm, OpKind::kMul, OpKind::kReduceMean, OpKind::kAdd, OpKind::kDiv}},
    {"Softmax", OpKind::kSoftmax, ImportSoftmax, OpKind::kAttention},
    {"com.microsoft:EmbedLayerNormalization",
     OpKind::kLayerNorm,
     ImportEmbedLayerNormalization,
     {OpKind::kMul, OpKind::kAdd, OpKind::kGather, OpKind::kRange, OpKind::kEqual,
      OpKind::kReduceSum}},
    {"com.microsoft:SkipLayerNormalization",
     OpKind::kLayerNorm,
     ImportSkipLayerNormalization,
     {OpKind::kMul, OpKind::kAdd}},
    {"com.microsoft:SkipSimplifiedLayerNormalization",
     OpKind::kSqrt,
     ImportSkipRmsNormalization,
     {OpKind::kRmsNorm, OpKind::kMul, OpKind::kReduceMean, OpKind::kAdd, OpKind::kDiv}},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
