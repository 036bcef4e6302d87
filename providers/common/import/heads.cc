#include "import/heads.h"

#include "import/extents.h"

namespace epforge {

int64_t ReadCount(const Builder& b, const char* attribute) {
  const int64_t count = b.node().Int(attribute, 0);
  if (count < 1 || count > kMaxExtent) Refuse(Cause::kInvalid, attribute, " is not valid");
  return count;
}

ValueId AsHeads(Builder& b, ValueId x, int64_t heads) {
  const ValueId width = b.WithScalar(OpKind::kDiv, Extent(b, x, 2), heads);
  return b.Reshape(x, List(b, {b.ShapeOf(x, {0, 2}), b.Ints({heads}), width}));
}

ValueId JoinHeads(Builder& b, ValueId x) {
  const ValueId turned = Permuted(b, x, {0, 2, 1, 3});
  const ValueId width = b.Mul(Extent(b, turned, 2), Extent(b, turned, 3));
  return b.Reshape(turned, List(b, {b.ShapeOf(turned, {0, 2}), width}));
}

ValueId ForBothOfPair(Builder& b, ValueId table, bool interleaved) {
  if (!interleaved) return b.Emit(OpKind::kConcat, {table, table}, Axis{-1});
  const ValueId column = Unsqueezed(b, table, {-1});
  const ValueId pairs = b.Emit(OpKind::kConcat, {column, column}, Axis{-1});
  const ValueId width = b.WithScalar(OpKind::kMul, Extent(b, table, -1), 2);
  return b.Reshape(pairs, List(b, {b.ShapeOf(table, {0, -1}), width}));
}

}  // namespace epforge
