// Finds what varies between two runs of a partition.

#include <algorithm>
#include <cstdlib>
#include <unordered_map>

#include "exec/prologue.h"
#include "graph/text.h"
#include "graph/view.h"
#include "ops/cache.h"
#include "ops/definition.h"

namespace epforge {
namespace {

// The host is slow, so it computes a mask only if that has no more rows than this for each text.
constexpr int64_t kMaxHostRows = 8;

std::string BytesText(const HostTensor& tensor) {
  return {tensor.bytes().begin(), tensor.bytes().end()};
}

}  // namespace

class Prologue::Builder {
 public:
  Builder(Prologue& made, const Graph& loaded, const Graph& earlier, const Graph& later,
          const Backend& backend)
      : made_(made),
        loaded_(loaded),
        earlier_(earlier),
        later_(later),
        backend_(backend),
        is_wanted_(loaded.values.size()),
        moving_(loaded.values.size(), kNoValue) {}

  void Build() {
    FindLengths();
    FindMasks();
    for (ValueId id : loaded_.inputs) AddInput(id);
    for (size_t index = 0; index < loaded_.ops.size(); ++index) {
      const Op& op = loaded_.ops[index];
      const bool on_host = op.on_host || IsWanted(op);
      if (IsAffected(op, on_host)) AddOperation(op, on_host);
      for (size_t i = 0; i < op.inputs.size() && !on_host; ++i) {
        const bool has_indices = i == 1 && Is(op, kHasIndices) && !ShapeVaries(op.inputs[0]);
        AddArgument({index, i}, op.inputs[i], has_indices ? IndexedExtent(op) : 0);
      }
    }
    for (size_t i = 0; i < loaded_.outputs.size(); ++i) {
      AddArgument({loaded_.ops.size(), i}, loaded_.outputs[i], 0);
    }
  }

 private:
  bool ShapeVaries(ValueId id) const {
    return earlier_.values[id].shape != later_.values[id].shape;
  }

  bool ContentVaries(ValueId id) const {
    const auto& before = earlier_.values[id].host;
    const auto& after = later_.values[id].host;
    return is_wanted_[id] || (before && after && before->bytes() != after->bytes());
  }

  bool IsWanted(const Op& op) const {
    const std::vector<ValueId> outputs = op.Outputs();
    return std::any_of(outputs.begin(), outputs.end(), [&](ValueId id) { return is_wanted_[id]; });
  }

  bool HasContent(ValueId id) const { return is_wanted_[id] || later_.values[id].host; }

  int64_t IndexedExtent(const Op& op) const {
    const Shape& shape = later_.ShapeOf(op.inputs[0]);
    return shape[NormalizeIndex(op.As<Axis>().axis, shape.size())];
  }

  void FindLengths() {
    std::vector<Length>& lengths = made_.lengths_;
    int64_t step = INT64_MAX;
    for (size_t id = 0; id < loaded_.values.size(); ++id) {
      if (!ShapeVaries(id)) continue;
      if (earlier_.RankOf(id) != later_.RankOf(id)) Fail("a rank varies");
      for (size_t axis = 0; axis < later_.RankOf(id); ++axis) {
        const Length length{earlier_.ShapeOf(id)[axis], later_.ShapeOf(id)[axis], 0};
        const auto is_same = [&](const Length& other) {
          return other.earlier == length.earlier && other.later == length.later;
        };
        if (length.earlier == length.later) continue;
        if (std::min(length.earlier, length.later) < kMinLength) Fail("a length is too short");
        if (std::none_of(lengths.begin(), lengths.end(), is_same)) lengths.push_back(length);
        step = std::min(step, std::abs(length.later - length.earlier));
      }
    }
    // A length that grows faster, such as that of a flattened batch, gets more room.
    const auto rate = [&](const Length& l) {
      return (std::abs(l.later - l.earlier) - 1) / step + 1;
    };
    for (const Length& length : lengths) {
      if (rate(length) == 1) longest_ = std::max(longest_, length.later);
    }
    for (Length& length : lengths) {
      // Otherwise the two runs are of different texts, say with other encoder lengths or buffers.
      const bool goes_along =
          (length.later > length.earlier) == (lengths[0].later > lengths[0].earlier);
      if (!goes_along || rate(length) > length.later / longest_ + 1)
        Fail("the lengths are unrelated");
      length.capacity = length.later + rate(length) * (BucketOf(longest_) - longest_);
    }
  }

  // Marks the values that vary in shape and follow from integers alone, and all that they need.
  void FindMasks() {
    const TypeSet whole{kIndices, DataType::kBool};
    int64_t row = std::max(longest_, BucketOf(1));
    std::vector<bool> is_computable(loaded_.values.size());
    for (ValueId id : loaded_.inputs) {
      is_computable[id] = whole.Has(loaded_.TypeOf(id));
      if (is_computable[id] && ShapeVaries(id)) row = std::max(row, later_.CountOf(id));
    }
    const int64_t limit = kMaxHostRows * row;
    for (const Op& op : loaded_.ops) {
      const Definition& definition = Define(op.kind);
      const auto is_known = [&](ValueId id) { return is_computable[id] || later_.values[id].host; };
      const bool has_rule = definition.evaluate || definition.Is(kEvaluatesInParts);
      if (op.on_host || op.quantized || !(has_rule || CanCount(loaded_, op))) continue;
      if (!std::all_of(op.inputs.begin(), op.inputs.end(), is_known)) continue;
      const bool reads_length = std::any_of(op.inputs.begin(), op.inputs.end(),
                                            [&](ValueId id) { return ShapeVaries(id); });
      for (ValueId id : op.Outputs()) {
        is_computable[id] = later_.CountOf(id) <= limit;
        is_wanted_[id] = is_computable[id] && (reads_length || ShapeVaries(id));
      }
    }
    for (auto op = loaded_.ops.rbegin(); op != loaded_.ops.rend(); ++op) {
      if (!IsWanted(*op)) continue;
      for (ValueId id : op->Outputs()) is_wanted_[id] = true;
      for (ValueId id : op->inputs) is_wanted_[id] = !later_.values[id].host;
    }
  }

  Expectation ExpectationOf(ValueId id) const {
    return {
        later_.ShapeOf(id), Stretch(earlier_.ShapeOf(id), later_.ShapeOf(id), made_.lengths_), {}};
  }

  // The prologue's value for a text that tells it from all others.
  ValueId Interned(const std::string& key, Value value) {
    const auto [entry, is_new] = known_.emplace(key, made_.graph_.values.size());
    if (is_new) made_.graph_.AddValue(std::move(value));
    return entry->second;
  }

  void AddInput(ValueId id) {
    const bool is_read = HasContent(id) && !loaded_.values[id].constant;
    const DataType type = loaded_.TypeOf(id);
    if (is_read || ShapeVaries(id)) {
      const std::string key =
          is_read ? Text("input ", id) : Text(Name(type), earlier_.ShapeOf(id), later_.ShapeOf(id));
      moving_[id] = Interned(key, {type, std::nullopt, false, nullptr});
    }
    made_.inputs_.push_back({moving_[id], is_read, ExpectationOf(id)});
  }

  // A kernel's operation depends on no content but its parameters'.
  bool IsAffected(const Op& op, bool on_host) const {
    const bool reads_contents = on_host && !Is(op, kMeasures);
    const auto moves = [&](ValueId id) { return id != kNoValue && moving_[id] != kNoValue; };
    const auto counts = [&](ValueId id) {
      return moves(id) && (reads_contents || ShapeVaries(id));
    };
    return IsWanted(op) || std::any_of(op.inputs.begin(), op.inputs.end(), counts) ||
           std::any_of(op.parameters.begin(), op.parameters.end(), moves);
  }

  ValueId Operand(ValueId id, bool needs_content) {
    if (id == kNoValue) return id;
    if (moving_[id] != kNoValue && (needs_content || ShapeVaries(id))) return moving_[id];
    const Value& value = later_.values[id];
    const auto content = needs_content ? value.host : nullptr;
    return Interned(
        Text(Name(value.type), *value.shape, content ? " = " + BytesText(*content) : ""),
        {value.type, value.shape, true, content});
  }

  // The attributes that a kernel is prepared with.
  std::string AttributesOf(Op op) {
    if (Is(op, kComposite)) Fail("the parts of an operation depend on the lengths");
    if (Is(op, kHasWeights) ? loaded_.values[op.inputs[1]].constant
                            : op.kind == OpKind::kBlockMatMul) {
      Fail("more varies than the length of a cache");
    }
    // A batch would get a bucket's room, as if it were a length.
    if (Is(op, kHasSpans) && ShapeVaries(op.inputs.back())) Fail("the batch varies");
    Define(op.kind).infer(later_, op);
    op.parameters.clear();
    // Tile has the same parts at every length.
    if (Define(op.kind).decompose && op.kind != OpKind::kTile && !backend_.Accepts(later_, op)) {
      Fail("the parts of an operation depend on the lengths");
    }
    return Print(op.attributes);
  }

  void AddOperation(const Op& original, bool on_host) {
    Op op = original;
    op.node.clear();
    op.on_host = on_host;
    for (ValueId& id : op.inputs) id = Operand(id, on_host && !Is(op, kMeasures));
    for (ValueId& id : op.parameters) id = Operand(id, true);
    std::string key = Text(Name(op.kind), on_host, Print(op.attributes), op.OutputCount(),
                           Shape(op.inputs.begin(), op.inputs.end()),
                           Shape(op.parameters.begin(), op.parameters.end()));
    const std::string attributes = on_host ? "" : AttributesOf(original);
    const size_t first_new = made_.graph_.values.size();
    for (size_t i = 0; i < op.OutputCount(); ++i) {
      const ValueId id = original.Output(i);
      const DataType type = loaded_.TypeOf(id);
      op.Output(i) = Interned(key += Name(type), {type, std::nullopt, false, nullptr});
      if (ShapeVaries(id) || ContentVaries(id)) moving_[id] = op.Output(i);
      if (static_cast<size_t>(op.Output(i)) < first_new) continue;
      Expectation expected = ExpectationOf(id);
      if (moving_[id] == kNoValue && on_host) expected.content = later_.values[id].host;
      made_.results_.emplace_back(op.Output(i), std::move(expected));
    }
    if (made_.graph_.values.size() == first_new) return;
    made_.graph_.ops.push_back(std::move(op));
    made_.attributes_.push_back(attributes);
  }

  void AddArgument(std::pair<size_t, size_t> place, ValueId id, int64_t extent) {
    if (moving_[id] == kNoValue || !HasContent(id)) return;
    std::vector<Argument>& arguments = made_.arguments_;
    const auto found = std::find_if(arguments.begin(), arguments.end(), [&](const Argument& other) {
      return other.source == moving_[id] && other.extent == extent;
    });
    made_.replacements_[place] = found - arguments.begin();
    if (found == arguments.end()) arguments.push_back({moving_[id], id, extent});
  }

  Prologue& made_;
  const Graph& loaded_;
  const Graph& earlier_;
  const Graph& later_;
  const Backend& backend_;
  int64_t longest_ = 0;
  // By the partition's values: whether the host computes one that a plain plan leaves to a kernel.
  std::vector<bool> is_wanted_;
  // The prologue's value for one that may differ from run to run.
  std::vector<ValueId> moving_;
  std::unordered_map<std::string, ValueId> known_;
};

Prologue::Prologue(const Graph& loaded, const Graph& earlier, const Graph& later,
                   const Backend& backend) {
  Builder(*this, loaded, earlier, later, backend).Build();
}

}  // namespace epforge
