// Attention, in ONNX's form and in ORT's two. Each is spelled out in float, in the way that a plan
// then fuses. Queries, keys and values are [batch, heads, length, width].

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <utility>

#include "import/extents.h"
#include "import/heads.h"
#include "import/registry.h"

namespace epforge {
namespace {

struct Heads {
  ValueId queries;
  ValueId keys;
  ValueId values;
  // How many of the keys are from earlier runs.
  ValueId past_length = kNoValue;
};

ValueId SplitHeads(Builder& b, ValueId x, int64_t heads) {
  return Permuted(b, AsHeads(b, x, heads), {0, 2, 1, 3});
}

void PrependPast(Builder& b, Heads& heads, ValueId keys, ValueId values) {
  heads.past_length = Extent(b, keys, 2);
  heads.keys = b.Emit(OpKind::kConcat, {keys, heads.keys}, Axis{2});
  heads.values = b.Emit(OpKind::kConcat, {values, heads.values}, Axis{2});
}

// With the past at this input and the next, and the present in the second and third output.
void UseCache(Builder& b, Heads& heads, size_t past) {
  if (b.node().HasInput(past)) PrependPast(b, heads, b.Input(past), b.Input(past + 1));
  heads.keys = b.SetOutput(heads.keys, 1);
  heads.values = b.SetOutput(heads.values, 2);
}

// Repeats each head of `shared` for the queries' heads that use it.
ValueId ForEachQueryHead(Builder& b, ValueId shared, ValueId queries) {
  const ValueId rest = b.ShapeOf(shared, {2});
  const ValueId repeats = b.Emit(OpKind::kDiv, {Extent(b, queries, 1), Extent(b, shared, 1)});
  const ValueId copies = b.Emit(OpKind::kExpand, {Unsqueezed(b, shared, {2})}, {},
                                {List(b, {b.ShapeOf(shared, {0, 2}), repeats, rest})});
  return b.Reshape(copies, List(b, {b.ShapeOf(queries, {0, 2}), rest}));
}

// Each key's place as a row, and each query's place among the keys as a column.
ValueId KeyPlaces(Builder& b, const Heads& heads) { return Counting(b, Extent(b, heads.keys, 2)); }

ValueId QueryPlaces(Builder& b, const Heads& heads) {
  const ValueId places = Unsqueezed(b, Counting(b, Extent(b, heads.queries, 2)), {1});
  return heads.past_length == kNoValue ? places : b.Add(places, heads.past_length);
}

ValueId AtLeast(Builder& b, ValueId left, ValueId right) {
  return b.Emit(OpKind::kGreaterOrEqual, {left, right});
}

// What is added to the scores, and so broadcasts to [batch, heads, queries, keys].
class Bias {
 public:
  explicit Bias(Builder& b) : b_(b) {}

  ValueId value() const { return sum_; }
  void Add(ValueId term) { sum_ = sum_ == kNoValue ? term : b_.Add(sum_, term); }
  void AddUnless(ValueId is_seen, Number penalty) {
    Add(b_.Where(is_seen, Real(0), Real(penalty)));
  }

 private:
  ValueId Real(Number value) { return b_.Scalar(DataType::kFloat, value); }

  Builder& b_;
  ValueId sum_ = kNoValue;
};

// The scores that are not `is_seen` are replaced, so their keys count for nothing.
ValueId Attend(Builder& b, const Heads& heads, const Bias& bias, float cap,
               ValueId is_seen = kNoValue) {
  if (b.InputType(0) == DataType::kDouble) Refuse(Cause::kType, "it is not supported for double");
  const ValueId keys = b.Widened(Permuted(b, heads.keys, {0, 1, 3, 2}));
  ValueId scores = b.Emit(OpKind::kMatMul, {b.Widened(heads.queries), keys});
  if (const float scale = b.node().Float("scale", 0); scale != 0) {
    scores = b.WithScalar(OpKind::kMul, scores, scale);
  } else {
    const ValueId width = b.Cast(Extent(b, heads.queries, 3), DataType::kFloat);
    scores = b.Emit(OpKind::kDiv, {scores, b.Emit(OpKind::kSqrt, {width})});
  }
  if (cap > 0) {
    scores = b.Emit(OpKind::kTanh, {b.WithScalar(OpKind::kDiv, scores, cap)});
    scores = b.WithScalar(OpKind::kMul, scores, cap);
  }
  if (bias.value() != kNoValue) scores = b.Add(scores, bias.value());
  if (is_seen != kNoValue) scores = b.Where(is_seen, scores, b.Like(scores, -FLT_MAX));
  const ValueId weights = b.Emit(OpKind::kSoftmax, {scores}, Axis{-1});
  return b.Emit(OpKind::kMatMul, {weights, b.Widened(heads.values)});
}

// ONNX's mask may end before the keys do, and then hides the others.
ValueId AsBias(Builder& b, ValueId mask, const Heads& heads) {
  const auto real = [&](Number value) { return b.Scalar(DataType::kFloat, value); };
  const ValueId given = b.graph().TypeOf(mask) == DataType::kBool
                            ? b.Where(mask, real(0), real(-INFINITY))
                            : b.Cast(mask, DataType::kFloat);
  const ValueId missing = b.Sub(Extent(b, heads.keys, 2), Extent(b, given, -1));
  return Extended(b, given, -1, List(b, {b.Ints({0}), missing}), -INFINITY);
}

void HideByPlace(Builder& b, const Heads& heads, ValueId lengths, Bias& bias) {
  const int64_t left = b.node().Int("left_window_size", -1);
  const int64_t right = b.node().Int("is_causal", 0) ? 0 : b.node().Int("right_window_size", -1);
  if (left < 0 && right < 0 && lengths == kNoValue) return;
  const ValueId keys = KeyPlaces(b, heads);
  ValueId queries = QueryPlaces(b, heads);
  if (lengths != kNoValue) {
    // The queries are then the last of each sequence's keys.
    lengths = Unsqueezed(b, lengths, {1, 2, 3});
    queries = b.Add(queries, b.Sub(lengths, Extent(b, heads.queries, 2)));
    bias.AddUnless(b.Emit(OpKind::kGreater, {lengths, keys}), -INFINITY);
  }
  const auto beyond = [&](ValueId places, int64_t reach) {
    return reach == 0 ? places : b.WithScalar(OpKind::kAdd, places, std::min(reach, kMaxExtent));
  };
  if (left >= 0) bias.AddUnless(AtLeast(b, beyond(keys, left), queries), -INFINITY);
  if (right < 0) return;
  ValueId last = beyond(queries, right);
  if (heads.past_length != kNoValue && b.node().Int("is_causal", 0) && b.node().version < 25) {
    // ORT lets a single query that has a past see all the keys.
    const ValueId is_single = b.WithScalar(OpKind::kEqual, Extent(b, heads.queries, 2), 1);
    const ValueId has_past = b.WithScalar(OpKind::kGreater, heads.past_length, 0);
    const ValueId is_decoding = b.Emit(OpKind::kAnd, {is_single, has_past});
    last = b.Add(last, b.Where(is_decoding, Extent(b, heads.keys, 2), b.Ints({0})));
  }
  bias.AddUnless(AtLeast(b, last, keys), -INFINITY);
}

void ImportAttention(Builder& b) {
  enum { kMask = 3, kPast, kLengths = 6 };
  const Node& node = b.node();
  if (node.Int("softmax_precision", 1) == static_cast<int>(DataType::kDouble)) {
    Refuse(Cause::kAttribute, "a softmax_precision of double is not implemented");
  }
  // Inputs of three axes need this attribute, and those of four may have it.
  const bool is_joined = node.Find("q_num_heads") && RequireRank(b, 0, 3, 4) == 3;
  const auto input = [&](size_t index, const char* count) {
    return is_joined ? SplitHeads(b, b.Input(index), ReadCount(b, count)) : b.Input(index);
  };
  Heads heads{input(0, "q_num_heads"), input(1, "kv_num_heads"), input(2, "kv_num_heads")};
  UseCache(b, heads, kPast);
  heads.keys = ForEachQueryHead(b, heads.keys, heads.queries);
  heads.values = ForEachQueryHead(b, heads.values, heads.queries);

  Bias bias(b);
  if (node.HasInput(kMask)) bias.Add(AsBias(b, b.Input(kMask), heads));
  HideByPlace(b, heads, b.Optional(kLengths), bias);
  ValueId result = Attend(b, heads, bias, node.Float("softcap", 0));
  if (node.HasInput(kMask) || node.HasInput(kLengths) || node.Int("left_window_size", -1) >= 0) {
    // A query that sees no key gives zeros.
    const ValueId best = b.Emit(OpKind::kReduceMax, {bias.value()}, Reduction{false, -1});
    result = b.Where(b.WithScalar(OpKind::kEqual, best, -INFINITY), b.Like(result, 0), result);
  }
  b.SetRounded(is_joined ? JoinHeads(b, result) : result);
}

// A list has where each sequence ends. If it is twice as long, where each starts comes after that.
ValueId WithinBounds(Builder& b, ValueId list, const Heads& heads) {
  const ValueId bounds = b.Cast(list, DataType::kInt64);
  const ValueId batch = Extent(b, heads.queries, 0);
  const ValueId zero = b.Ints({0});
  const ValueId has_starts = b.Emit(OpKind::kEqual, {Extent(b, bounds, 0), b.Add(batch, batch)});
  const ValueId given = b.Where(has_starts, batch, zero);
  const ValueId starts = Extended(b, Cut(b, bounds, 0, batch, b.Add(batch, given)), 0,
                                  List(b, {zero, b.Sub(batch, given)}), 0);
  const ValueId ends = Cut(b, bounds, 0, zero, batch);
  const ValueId keys = KeyPlaces(b, heads);
  return b.Emit(OpKind::kAnd, {AtLeast(b, keys, Unsqueezed(b, starts, {1, 2, 3})),
                               b.Emit(OpKind::kGreater, {Unsqueezed(b, ends, {1, 2, 3}), keys})});
}

// ORT's last query sees every key, also where there are more new keys than queries.
ValueId SeenCausally(Builder& b, const Heads& heads) {
  const ValueId count = Extent(b, heads.queries, 2);
  const ValueId is_last = b.Emit(OpKind::kEqual, {Unsqueezed(b, Counting(b, count), {1}),
                                                  b.WithScalar(OpKind::kSub, count, 1)});
  const ValueId last = b.Where(is_last, Extent(b, heads.keys, 2), QueryPlaces(b, heads));
  return AtLeast(b, last, KeyPlaces(b, heads));
}

// ORT's two operators, from the point where their heads are split.
void AttendAsOrt(Builder& b, const Heads& heads, size_t mask, size_t addend) {
  const float penalty = b.node().Float("mask_filter_value", -10000);
  Bias bias(b);
  if (b.node().HasInput(mask)) {
    const size_t rank = RequireRank(b, mask, 1, 3);
    const ValueId given = b.Input(mask);
    const Shape new_axes = rank == 2 ? Shape{1, 2} : Shape{1};
    bias.AddUnless(rank == 1 ? WithinBounds(b, given, heads)
                             : b.WithScalar(OpKind::kGreater, Unsqueezed(b, given, new_axes), 0),
                   penalty);
  }
  if (b.node().HasInput(addend)) bias.Add(b.Widened(b.Input(addend)));
  const ValueId is_seen = b.node().Int("unidirectional", 0) ? SeenCausally(b, heads) : kNoValue;
  b.SetRounded(JoinHeads(b, Attend(b, heads, bias, /*cap=*/0, is_seen)));
}

void ImportProjectingAttention(Builder& b) {
  enum { kWeights = 1, kBias, kMask, kPast, kAddend };
  const Node& node = b.node();
  for (const char* name : {"do_rotary", "past_present_share_buffer", "rotary_embedding_dim"}) {
    if (node.Int(name, 0)) Refuse(Cause::kAttribute, name, " is not implemented");
  }
  ValueId all = b.Emit(OpKind::kMatMul, {b.Input(0), b.Input(kWeights)});
  if (node.HasInput(kBias)) all = b.Add(all, b.Input(kBias));
  const Shape sizes = node.Ints("qkv_hidden_sizes");
  const Builder::Values parts =
      b.EmitSeveral(3, OpKind::kSplit, {all}, Axis{-1}, {sizes.empty() ? kNoValue : b.Ints(sizes)});
  const auto split = [&](size_t i) { return SplitHeads(b, parts[i], ReadCount(b, "num_heads")); };
  Heads heads{split(0), split(1), split(2)};
  if (const ValueId past = b.Optional(kPast); past != kNoValue) {
    PrependPast(b, heads, Item(b, past, 0), Item(b, past, 1));
  }
  if (node.HasOutput(1)) {
    const Builder::Values both{Unsqueezed(b, heads.keys, {0}), Unsqueezed(b, heads.values, {0})};
    b.SetOutput(b.Emit(OpKind::kConcat, both, Axis{0}), 1);
  }
  AttendAsOrt(b, heads, kMask, kAddend);
}

void ImportMultiHeadAttention(Builder& b) {
  enum { kBias = 3, kMask, kAddend, kPast };
  if (!b.node().HasInput(2)) Refuse(Cause::kAttribute, "packed inputs are not implemented");
  if (b.node().HasInput(kPast) && !(b.node().HasOutput(1) && b.node().HasOutput(2))) {
    Refuse(Cause::kAmbiguous,
           "ORT ignores a past unless the node has both outputs for the present");
  }
  // Keys and values of four axes are an encoder's, which have had their bias.
  const bool is_split = RequireRank(b, 1, 3, 4) == 4;
  ValueId start = b.Ints({0});
  const auto input = [&](size_t index) {
    ValueId x = b.Input(index);
    if (index > 0 && is_split) return x;
    if (b.node().HasInput(kBias)) {
      const ValueId end = b.Add(start, Extent(b, x, 2));
      x = b.Add(x, Cut(b, b.Input(kBias), 0, std::exchange(start, end), end));
    }
    return SplitHeads(b, x, ReadCount(b, "num_heads"));
  };
  Heads heads{input(0), input(1), input(2)};
  UseCache(b, heads, kPast);
  AttendAsOrt(b, heads, kMask, kAddend);
}

constexpr Importer kImporters[] = {
    Importer("Attention", OpKind::kSoftmax, ImportAttention,
             {OpKind::kTanh, OpKind::kAnd, OpKind::kReduceMax, OpKind::kMatMul, OpKind::kAttention,
              OpKind::kMul, OpKind::kAdd, OpKind::kDiv, OpKind::kSqrt, OpKind::kConcat,
              OpKind::kRange, OpKind::kGreaterOrEqual, OpKind::kGreater, OpKind::kWhere,
              OpKind::kSlice, OpKind::kPad, OpKind::kPadOrCrop, OpKind::kSub, OpKind::kEqual})
        .For(kAllFloats),
    Importer("com.microsoft:Attention", OpKind::kSoftmax, ImportProjectingAttention,
             {OpKind::kSplit, OpKind::kMatMul, OpKind::kAttention, OpKind::kMul, OpKind::kAdd,
              OpKind::kDiv, OpKind::kSqrt, OpKind::kConcat, OpKind::kRange, OpKind::kGreaterOrEqual,
              OpKind::kGreater, OpKind::kWhere, OpKind::kSlice, OpKind::kPad, OpKind::kPadOrCrop,
              OpKind::kSub, OpKind::kEqual, OpKind::kAnd})
        .For(kAllFloats),
    Importer("com.microsoft:MultiHeadAttention", OpKind::kSoftmax, ImportMultiHeadAttention,
             {OpKind::kMatMul, OpKind::kAttention, OpKind::kMul, OpKind::kAdd, OpKind::kDiv,
              OpKind::kSqrt, OpKind::kConcat, OpKind::kRange, OpKind::kGreaterOrEqual,
              OpKind::kGreater, OpKind::kWhere, OpKind::kSlice, OpKind::kPad, OpKind::kPadOrCrop,
              OpKind::kSub, OpKind::kEqual, OpKind::kAnd})
        .For(kAllFloats),
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
