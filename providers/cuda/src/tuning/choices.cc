#include "tuning/choices.h"

#include <mutex>
#include <set>

#include "compiled/coding.h"
#include "graph/text.h"
#include "ops/definition.h"

namespace epforge::cuda {
namespace {

struct Chosen {
  std::string family;
  std::string name;
};

std::mutex mutex;
// By `KeyOf`.
std::map<std::string, Chosen> choices;

std::string KeyOf(const Operation& operation, const Settings& settings) {
  Graph graph = operation.graph;
  graph.ops[0].packed.handle = 0;
  for (Value& value : graph.values) value.host = nullptr;
  return Text(settings.circumstances, "\n", Print(graph));
}

// What an operation has in common with its loaded form, which has few shapes and fewer fusions.
std::string FamilyOf(const Graph& graph, const Op& op) {
  if (op.kind == OpKind::kMaxPool || op.kind == OpKind::kAveragePool) return Name(op.kind);
  if (op.kind == OpKind::kAttention) return Name(OpKind::kMatMul);
  if (!Is(op, kHasWeights)) return "";
  const std::optional<Shape>& weight = graph.values[op.inputs[1]].shape;
  const bool is_batched = op.kind == OpKind::kMatMul && graph.RankOf(op.inputs[1]) != 2;
  return is_batched || !weight ? Name(op.kind) : Text(Name(op.kind), *weight);
}

}  // namespace

std::optional<std::string> FindChoice(const Operation& operation, const Settings& settings) {
  const std::string key = KeyOf(operation, settings);
  const std::lock_guard lock(mutex);
  const auto found = choices.find(key);
  return found == choices.end() ? std::nullopt : std::optional(found->second.name);
}

void KeepChoice(const Operation& operation, const Settings& settings, const std::string& name) {
  std::string key = KeyOf(operation, settings);
  const std::lock_guard lock(mutex);
  choices.emplace(std::move(key), Chosen{FamilyOf(operation.graph, operation.op()), name});
}

std::string SaveChoicesFor(const Graph& loaded) {
  std::set<std::string> families;
  for (const Op& op : loaded.ops) families.insert(FamilyOf(loaded, op));
  Encoder entries;
  int64_t count = 0;
  const std::lock_guard lock(mutex);
  for (const auto& [key, chosen] : choices) {
    if (!families.count(chosen.family)) continue;
    for (const std::string* word : {&key, &chosen.family, &chosen.name}) entries.Word(*word);
    ++count;
  }
  if (count == 0) return "";
  Encoder head;
  head.Integer(count);
  return head.bytes() + entries.bytes();
}

void RestoreSavedChoices(const std::string& saved) {
  Decoder decoder(saved);
  std::map<std::string, Chosen> restored;
  for (size_t left = decoder.Count(); left > 0; --left) {
    std::string key = decoder.Word();
    restored[std::move(key)] = {decoder.Word(), decoder.Word()};
  }
  decoder.Finish();
  const std::lock_guard lock(mutex);
  choices.merge(restored);
}

}  // namespace epforge::cuda
