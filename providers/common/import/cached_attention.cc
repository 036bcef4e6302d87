// ORT's GroupQueryAttention, which also turns its queries and keys, and extends its cache.

#include <algorithm>

#include "import/extents.h"
#include "import/heads.h"
#include "import/registry.h"

namespace epforge {
namespace {

enum { kKeys = 1, kValues, kPastKeys, kPastValues, kLengths, kTotal, kCosines, kSines };

Causality ReadCausality(const Builder& b) {
  const Node& node = b.node();
  for (const char* name :
       {"smooth_softmax", "qk_output", "sliding_window_cache", "kv_cache_bit_width"}) {
    if (node.Int(name, 0) > 0) Refuse(Cause::kAttribute, name, " is not implemented");
  }
  if (node.String("k_quant_type", "NONE") != "NONE" ||
      node.String("v_quant_type", "NONE") != "NONE") {
    Refuse(Cause::kAttribute, "a quantised cache is not implemented");
  }
  const int64_t window = node.Int("local_window_size", -1);
  if (node.Int("causal", 1) != 1 || window == 0) {
    Refuse(Cause::kAttribute, "causal=0 and local_window_size=0 are not implemented");
  }
  // It counts only with inputs that are refused.
  node.Find("qk_norm_epsilon");
  return {node.Float("scale", 0), window < 0 ? 0 : std::min(window, kMaxExtent),
          std::max(node.Float("softcap", 0), 0.0f)};
}

void CheckInputs(const Builder& b) {
  const Node& node = b.node();
  if (node.HasInput(kKeys) != node.HasInput(kValues) ||
      node.HasInput(kPastKeys) != node.HasInput(kPastValues)) {
    Refuse(Cause::kInvalid, "it has keys without values, or values without keys");
  }
  if (node.HasInput(kPastKeys) && b.InputType(kPastKeys) != b.InputType(0)) {
    Refuse(Cause::kType, "its cache has another type than its queries");
  }
  if (!node.HasInput(kKeys)) return;
  const std::optional<Shape>& keys = b.graph().values[b.Input(kKeys)].shape;
  if (keys && Contains(*keys, 0)) {
    Refuse(Cause::kShape, "reading another layer's cache, without new keys, is not implemented");
  }
}

void ImportGroupQueryAttention(Builder& b) {
  const Node& node = b.node();
  const Causality causality = ReadCausality(b);
  CheckInputs(b);
  const int64_t heads = ReadCount(b, "num_heads");
  const int64_t groups = ReadCount(b, "kv_num_heads");
  if (heads % groups != 0) Refuse(Cause::kInvalid, "num_heads is no multiple of kv_num_heads");
  const bool rotates = node.Int("do_rotary", 0) == 1;
  const bool interleaved = node.Int("rotary_interleaved", 0) == 1;

  const ValueId past = b.Optional(kPastKeys);
  const ValueId extents =
      List(b, {b.ShapeOf(b.Input(0), {0, 2}), past == kNoValue ? b.Ints({0}) : Extent(b, past, 2),
               rotates ? Extent(b, b.Input(kCosines), 0) : b.Ints({kMaxExtent})});
  const Builder::Values lengths =
      b.EmitSeveral(3, OpKind::kLengths, {extents, b.Input(kLengths), b.Input(kTotal)});
  const ValueId spans = lengths[0];
  Builder::Values tables;
  for (size_t input : {kCosines, kSines}) {
    b.Optional(input);
    if (rotates)
      tables.push_back(ForBothOfPair(b, Taken(b, b.Input(input), lengths[2]), interleaved));
  }

  const bool is_packed = !node.HasInput(kKeys);
  const ValueId packed = is_packed ? AsHeads(b, b.Input(0), heads + 2 * groups) : kNoValue;
  // As [batch, heads, count, width]. `first` is where they are among the packed heads.
  const auto read = [&](size_t input, int64_t first, int64_t count) {
    ValueId x = is_packed ? packed : AsHeads(b, b.Input(input), count);
    if (rotates && input != kValues) {
      const Rotating form{interleaved, /*may_be_partial=*/true, is_packed ? first : 0, count};
      x = b.Emit(OpKind::kRotary, {x, tables[0], tables[1]}, form);
    } else if (is_packed) {
      x = Cut(b, x, 2, b.Ints({first}), b.Ints({first + count}));
    }
    return Permuted(b, x, {0, 2, 1, 3});
  };
  const auto extend = [&](size_t input, int64_t first, size_t cache) {
    ValueId rows = read(input, first, groups);
    if (past != kNoValue) {
      rows = b.Emit(OpKind::kAppend, {b.Input(cache), rows, spans}, {}, {lengths[1], extents});
    }
    return b.SetOutput(rows, input);
  };
  const ValueId queries = read(0, 0, heads);
  const ValueId keys = extend(kKeys, heads, kPastKeys);
  const ValueId values = extend(kValues, heads + groups, kPastValues);
  b.SetOutput(
      JoinHeads(b, b.Emit(OpKind::kCausalAttention, {queries, keys, values, spans}, causality)));
}

constexpr Importer kImporters[] = {
    Importer("com.microsoft:GroupQueryAttention", OpKind::kSoftmax, ImportGroupQueryAttention,
             {OpKind::kCausalAttention, OpKind::kAppend, OpKind::kLengths, OpKind::kRotary,
              OpKind::kGather, OpKind::kDiv})
        .For(kAllFloats),
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
