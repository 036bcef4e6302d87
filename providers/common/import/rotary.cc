// Rotary position embedding, in ONNX's form and in ORT's.

#include "import/extents.h"
#include "import/heads.h"
#include "import/registry.h"

namespace epforge {
namespace {

// `cosines` and `sines` are [batch, length, pairs], where the batch may be 1.
void Rotate(Builder& b, ValueId cosines, ValueId sines) {
  const Node& node = b.node();
  const int64_t heads = node.Int("num_heads", 0);
  const int64_t turned_width = node.Int("rotary_embedding_dim", 0);
  if (heads < 0 || turned_width < 0 || turned_width % 2 != 0) {
    Refuse(Cause::kInvalid, "num_heads or rotary_embedding_dim is not valid");
  }
  const bool is_joined = RequireRank(b, 0, 3, 4) == 3;
  ValueId x = b.Input(0);
  if (is_joined) {
    const ValueId all = Extent(b, x, 2);
    const ValueId width = heads > 0 ? b.WithScalar(OpKind::kDiv, all, heads)
                                    : b.WithScalar(OpKind::kMul, Extent(b, cosines, -1), 2);
    x = b.Reshape(x, List(b, {b.ShapeOf(x, {0, 2}), b.Emit(OpKind::kDiv, {all, width}), width}));
  }
  const Rotating form{node.Int("interleaved", 0) != 0, /*may_be_partial=*/turned_width > 0};
  const auto for_all_heads = [&](ValueId table) {
    return Unsqueezed(b, ForBothOfPair(b, table, form.interleaved), {is_joined ? 2 : 1});
  };
  cosines = for_all_heads(cosines);
  const ValueId turned = b.Emit(OpKind::kRotary, {x, cosines, for_all_heads(sines)}, form);
  b.SetOutput(b.Reshape(turned, b.ShapeOf(b.Input(0))));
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
    positions = Unsqueezed(b, b.Add(Counting(b, Extent(b, b.Input(0), -2)), positions), {0});
  }
  const ValueId cosines = Taken(b, b.Input(2), positions);
  Rotate(b, cosines, Taken(b, b.Input(3), positions));
}

constexpr Importer kImporters[] = {
    Importer("RotaryEmbedding", OpKind::kMul, ImportRotaryEmbedding,
             {OpKind::kRotary, OpKind::kDiv, OpKind::kGather})
        .For(kAllFloats),
    Importer("com.microsoft:RotaryEmbedding", OpKind::kMul, ImportOrtRotaryEmbedding,
             {OpKind::kRotary, OpKind::kRange, OpKind::kDiv, OpKind::kGather})
        .For(kAllFloats),
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
