// Rotary position embedding, in ONNX's form and in ORT's.

#include "import/extents.h"
#include "import/registry.h"

namespace epforge {
namespace {

// `cosines` and `sines` are [batch, length, pairs], or lack the batch.
void Rotate(Builder& b, ValueId cosines, ValueId sines) {
  const Node& node = b.node();
  const int64_t heads = node.Int("num_heads", 0);
  const int64_t turned_width = node.Int("rotary_embedding_dim", 0);
  if (heads < 0 || turned_width < 0 || turned_width % 2 != 0) {
    Refuse(Cause::kInvalid, "num_heads or rotary_embedding_dim is not valid");
  }
  const bool is_joined = RequireRank(b, 0, 3, 4) == 3;
  ValueId x = b.Widened(b.Input(0));
  if (is_joined) {
    const ValueId all = Extent(b, x, 2);
    const ValueId width = heads > 0 ? b.WithScalar(OpKind::kDiv, all, heads)
                                    : b.WithScalar(OpKind::kMul, Extent(b, cosines, -1), 2);
    x = b.Reshape(x, List(b, {b.ShapeOf(x, {0, 2}), b.Emit(OpKind::kDiv, {all, width}), width}));
  }
  const auto for_all_heads = [&](ValueId table) {
    return Unsqueezed(b, b.Widened(table), {is_joined ? -2 : -3});
  };
  cosines = for_all_heads(cosines);
  sines = for_all_heads(sines);

  const ValueId zero = b.Ints({0});
  const ValueId end = turned_width > 0 ? b.Ints({turned_width}) : Extent(b, x, -1);
  const ValueId middle = b.WithScalar(OpKind::kDiv, end, 2);
  const bool interleaved = node.Int("interleaved", 0);
  const ValueId first = interleaved ? Cut(b, x, -1, zero, end, 2) : Cut(b, x, -1, zero, middle);
  const ValueId second = Cut(b, x, -1, interleaved ? b.Ints({1}) : middle, end, 1 + interleaved);
  Builder::Values parts{b.Sub(b.Mul(first, cosines), b.Mul(second, sines)),
                        b.Add(b.Mul(first, sines), b.Mul(second, cosines))};
  if (interleaved) {
    for (ValueId& part : parts) part = Unsqueezed(b, part, {-1});
    const ValueId pairs = b.Emit(OpKind::kConcat, parts, Axis{-1});
    parts = {b.Reshape(pairs, List(b, {b.ShapeOf(x, {0, 3}), end}))};
  }
  parts.push_back(Cut(b, x, -1, end));
  b.SetRounded(b.Reshape(b.Emit(OpKind::kConcat, parts, Axis{-1}), b.ShapeOf(b.Input(0))));
}

void ImportRotaryEmbedding(Builder& b) {
  const auto table = [&](size_t index) {
    return b.node().HasInput(3) ? Taken(b, b.Input(index), b.Input(3)) : b.Input(index);
  };
  const ValueId cosines = table(1);
  Rotate(b, cosines, table(2));
}

void ImportOrtRotaryEmbedding(Builder& b) {
  const Node& node = b.node();
  if (node.Int("is_packed_batching", 0) || node.Float("scale", 1) != 1) {
    Refuse(Cause::kAttribute, "is_packed_batching and scale are not implemented");
  }
  if (const int64_t turned_width = node.Int("rotary_embedding_dim", 0); turned_width > 0) {
    // ORT also takes tables that fit the whole head, and reads them as if they were narrower.
    RequireRank(b, 2, 2, 2);
    if (b.graph().ShapeOf(b.Input(2))[1] != turned_width / 2) {
      Refuse(Cause::kAmbiguous, "its tables may not be half as wide as rotary_embedding_dim");
    }
  }
  ValueId positions = b.Input(1);
  // A single position is that of the first token.
  if (RequireRank(b, 1, 0, 2) < 2) {
    positions = b.Add(Counting(b, Extent(b, b.Input(0), -2)), positions);
  }
  const ValueId cosines = Taken(b, b.Input(2), positions);
  Rotate(b, cosines, Taken(b, b.Input(3), positions));
}

constexpr Importer kImporters[] = {
    Importer("RotaryEmbedding", OpKind::kMul, ImportRotaryEmbedding,
             {OpKind::kAdd, OpKind::kSub, OpKind::kDiv, OpKind::kConcat, OpKind::kSlice,
              OpKind::kGather})
        .For(kAllFloats),
    Importer("com.microsoft:RotaryEmbedding", OpKind::kMul, ImportOrtRotaryEmbedding,
             {OpKind::kRange, OpKind::kAdd, OpKind::kSub, OpKind::kDiv, OpKind::kConcat,
              OpKind::kSlice, OpKind::kGather})
        .For(kAllFloats),
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
