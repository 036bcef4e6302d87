#include "import/extents.h"

namespace epforge {

ValueId Extent(Builder& b, ValueId x, int64_t axis) {
  return b.ShapeOf(x, {axis, axis == -1 ? INT64_MAX : axis + 1});
}

ValueId List(Builder& b, Builder::Values extents) {
  return b.Emit(OpKind::kConcat, std::move(extents), Axis{0});
}

ValueId Counting(Builder& b, ValueId extent) {
  const ValueId start = b.Like(extent, 0);
  const ValueId step = b.Like(extent, 1);
  return b.Emit(OpKind::kRange, {start, step}, {}, {start, extent, step});
}

size_t RequireRank(const Builder& b, size_t input, size_t least, size_t most) {
  const std::optional<size_t> rank = b.graph().RankOf(b.Input(input));
  if (!rank) Refuse(Cause::kShape, "the rank of input ", input, " is unknown");
  if (*rank < least || *rank > most) {
    Refuse(Cause::kShape, "it is not implemented for ", *rank, " axes in input ", input);
  }
  return *rank;
}

ValueId Unsqueezed(Builder& b, ValueId x, const Shape& axes) {
  return b.Emit(OpKind::kReshape, {x}, Reshaping{ViewRule::kUnsqueeze}, {b.Ints(axes)});
}

ValueId Squeezed(Builder& b, ValueId x, const Shape& axes) {
  return b.Emit(OpKind::kReshape, {x}, Reshaping{ViewRule::kSqueeze}, {b.Ints(axes)});
}

ValueId Permuted(Builder& b, ValueId x, Shape order) {
  return b.Emit(OpKind::kTranspose, {x}, Axes{std::move(order)});
}

ValueId Taken(Builder& b, ValueId x, ValueId indices, int64_t axis) {
  return b.Emit(OpKind::kGather, {x, indices}, Axis{axis});
}

ValueId Cut(Builder& b, ValueId x, int64_t axis, ValueId start, ValueId end, int64_t step) {
  if (end == kNoValue) end = b.Ints({INT64_MAX});
  return b.Emit(OpKind::kSlice, {x}, {}, {start, end, b.Ints({axis}), b.Ints({step})});
}

ValueId Item(Builder& b, ValueId x, int64_t index) {
  return Squeezed(b, Cut(b, x, 0, b.Ints({index}), b.Ints({index + 1})), {0});
}

ValueId Extended(Builder& b, ValueId x, int64_t axis, ValueId pads, Number value) {
  return b.Emit(OpKind::kPadOrCrop, {x}, Bordering{}, {pads, b.Like(x, value), b.Ints({axis})});
}

}  // namespace epforge
