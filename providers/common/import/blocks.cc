// ORT's operators on weights that are quantised in blocks.

#include <algorithm>

#include "import/extents.h"
#include "import/registry.h"

namespace epforge {
namespace {

constexpr int64_t kMinBlockSize = 16;
// Of a block and of a matrix's sides, so that their products do not overflow.
constexpr int64_t kMaxSide = 1 << 28;

Blocks ReadBlocks(const Node& node, int64_t usual_size) {
  Blocks form;
  form.bits = node.Int("bits", 4);
  form.size = node.Int("block_size", usual_size);
  if (form.bits != 4 && form.bits != 8) {
    Refuse(Cause::kAttribute, "it is implemented for 4 and 8 bits, and not for ", form.bits);
  }
  if (form.size < kMinBlockSize || form.size > kMaxSide || (form.size & (form.size - 1))) {
    Refuse(Cause::kInvalid, "block_size is not valid");
  }
  return form;
}

Shape FixedShape(const Builder& b, size_t input) {
  const std::optional<Shape>& shape = b.graph().values[b.Input(input)].shape;
  if (!shape || !IsStatic(*shape)) Refuse(Cause::kShape, "input ", input, " has no fixed shape");
  return *shape;
}

void RequireCount(const Builder& b, size_t input, int64_t count) {
  const Shape shape = FixedShape(b, input);
  if (count == 0) Refuse(Cause::kShape, "empty weights are not implemented");
  if (ElementCount(shape) != count) {
    Refuse(Cause::kShape, "input ", input, " has the shape ", shape, ", not ", count, " elements");
  }
}

ValueId AsRows(Builder& b, ValueId x, const Shape& row) {
  Shape shape{-1};
  shape.insert(shape.end(), row.begin(), row.end());
  return b.Reshape(x, b.Ints(shape));
}

ValueId First(Builder& b, ValueId x, int64_t count) {
  return Cut(b, x, -1, b.Ints({0}), b.Ints({count}));
}

ValueId Unpacked(Builder& b, ValueId bytes, const Blocks& form) {
  return b.EmitAs(DataType::kFloat, OpKind::kUnpack, {bytes}, form);
}

// As floats, with a row for each of the weights'. `kNoValue` if the node has none.
ValueId ZeroPoints(Builder& b, const Blocks& form, int64_t rows) {
  constexpr size_t kInput = 3;
  const ValueId given = b.Optional(kInput);
  if (given == kNoValue) return given;
  const int64_t blocks = form.PerRow();
  if (b.InputType(kInput) == DataType::kUint8) {
    const int64_t bytes = (blocks * form.bits + 7) / 8;
    RequireCount(b, kInput, rows * bytes);
    return First(b, AsRows(b, Unpacked(b, given, form), {bytes * 8 / form.bits}), blocks);
  }
  RequireCount(b, kInput, rows * blocks);
  if (!kNibbles.Has(b.InputType(kInput))) {
    return AsRows(b, b.Cast(given, DataType::kFloat), {blocks});
  }
  const ValueId bytes = b.EmitAs(DataType::kUint8, OpKind::kBytes, {given});
  return AsRows(b, First(b, Unpacked(b, bytes, form), rows * blocks), {blocks});
}

// Computes rows of floats in each run. A row of `bytes` has `stored` numbers.
ValueId Dequantized(Builder& b, ValueId bytes, ValueId scales, ValueId zero_points,
                    const Blocks& form, int64_t stored) {
  const int64_t blocks = form.PerRow();
  const int64_t whole = blocks * form.size;
  ValueId levels = AsRows(b, Unpacked(b, bytes, form), {stored});
  if (stored < whole) levels = Extended(b, levels, 1, b.Ints({0, whole - stored}), 0);
  levels = AsRows(b, levels, {blocks, form.size});
  if (zero_points != kNoValue) {
    const bool is_one = b.graph().ScalarOf(zero_points).has_value();
    levels = b.Sub(levels, is_one ? zero_points : AsRows(b, zero_points, {blocks, 1}));
  }
  const ValueId reals = b.Mul(levels, AsRows(b, b.Widened(scales), {blocks, 1}));
  return First(b, AsRows(b, reals, {whole}), form.depth);
}

ValueId Middle(Builder& b, const Blocks& form) {
  return b.Scalar(DataType::kFloat, 1 << (form.bits - 1));
}

void ImportMatMulNBits(Builder& b) {
  enum { kBytes = 1, kScales, kZeroPoints, kBias = 5 };
  const Node& node = b.node();
  if (node.Int("weight_prepacked", 0)) {
    Refuse(Cause::kAttribute, "weight_prepacked is not implemented");
  }
  Blocks form = ReadBlocks(node, 0);
  form.depth = node.Int("K", 0);
  form.accuracy_level = node.Int("accuracy_level", 0);
  const int64_t columns = node.Int("N", 0);
  if (std::min(form.depth, columns) < 0 || std::max(form.depth, columns) > kMaxSide) {
    Refuse(Cause::kInvalid, "K or N is not valid");
  }
  const int64_t stored = form.PerRow() * form.size;
  RequireCount(b, kBytes, columns * stored * form.bits / 8);
  RequireCount(b, kScales, columns * form.PerRow());
  const ValueId zero_points = ZeroPoints(b, form, columns);

  const auto is_at_hand = [&](size_t input) {
    return !node.HasInput(input) || b.graph().ContentOf(b.Input(input));
  };
  ValueId product = kNoValue;
  if (is_at_hand(kBytes) && is_at_hand(kScales) && is_at_hand(kZeroPoints)) {
    Builder::Values inputs{b.Input(0), b.Input(kBytes), b.Input(kScales)};
    if (zero_points != kNoValue) inputs.push_back(zero_points);
    product = b.Emit(OpKind::kBlockMatMul, inputs, form);
  } else {
    const ValueId rows =
        Dequantized(b, b.Input(kBytes), b.Input(kScales),
                    zero_points == kNoValue ? Middle(b, form) : zero_points, form, stored);
    const ValueId weights = Permuted(b, b.Cast(rows, b.InputType(0)), {1, 0});
    product = b.Emit(OpKind::kMatMul, {b.Input(0), weights});
  }
  b.SetOutput(node.HasInput(kBias) ? b.Add(product, b.Input(kBias)) : product);
}

// The table stays quantised, and only the rows that are looked up become floats.
void ImportGatherBlockQuantized(Builder& b) {
  enum { kIndices = 1, kScales };
  const Node& node = b.node();
  const Shape table = FixedShape(b, 0);
  if (table.size() != 2 || !Contains({0, -2}, node.Int("gather_axis", 0)) ||
      !Contains({1, -1}, node.Int("quantize_axis", 1))) {
    Refuse(Cause::kAttribute, "it is implemented only for a matrix that is quantised row by row");
  }
  Blocks form = ReadBlocks(node, 128);
  const bool has_bytes = b.InputType(0) == DataType::kUint8;
  if (!has_bytes && (form.bits != 4 || table[1] % 2 != 0)) {
    Refuse(Cause::kShape, "its rows do not fill whole bytes");
  }
  form.is_signed = b.InputType(0) == DataType::kInt4;
  form.depth = has_bytes ? table[1] * 8 / form.bits : table[1];
  RequireCount(b, kScales, table[0] * form.PerRow());
  const ValueId bytes =
      has_bytes
          ? b.Input(0)
          : AsRows(b, b.EmitAs(DataType::kUint8, OpKind::kBytes, {b.Input(0)}), {table[1] / 2});

  // An index that is out of range gives zeros.
  const ValueId indices = b.Cast(b.Input(kIndices), DataType::kInt64);
  const ValueId is_inside =
      b.Emit(OpKind::kAnd, {b.WithScalar(OpKind::kGreaterOrEqual, indices, -table[0]),
                            b.Emit(OpKind::kGreater, {b.Like(indices, table[0]), indices})});
  const ValueId safe = b.Where(is_inside, indices, b.Like(indices, 0));
  ValueId zero_points = ZeroPoints(b, form, table[0]);
  if (zero_points != kNoValue) {
    zero_points = Taken(b, zero_points, safe);
  } else if (has_bytes) {
    zero_points = Middle(b, form);
  }
  const ValueId picked = Taken(b, bytes, safe);
  ValueId rows =
      Dequantized(b, picked, Taken(b, b.Input(kScales), safe), zero_points, form, form.depth);
  rows = b.Where(AsRows(b, is_inside, {1}), rows, b.Like(rows, 0));
  b.SetRounded(b.Reshape(rows, List(b, {b.ShapeOf(indices), b.Ints({form.depth})})));
}

constexpr Importer kImporters[] = {
    Importer("com.microsoft:GatherBlockQuantized", OpKind::kGather, ImportGatherBlockQuantized,
             {OpKind::kUnpack, OpKind::kBytes, OpKind::kSlice, OpKind::kPad, OpKind::kPadOrCrop,
              OpKind::kAnd, OpKind::kGreater, OpKind::kGreaterOrEqual, OpKind::kWhere})
        .For(DataType::kUint8)
        .WithNibbles(),
    Importer("com.microsoft:MatMulNBits", OpKind::kMatMul, ImportMatMulNBits,
             {OpKind::kBlockMatMul, OpKind::kBlockWeights, OpKind::kUnpack, OpKind::kSlice,
              OpKind::kAdd})
        .For(kAllFloats),
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
