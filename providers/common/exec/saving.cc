#include "exec/saving.h"

#include <algorithm>

#include "compiled/graph_coding.h"
#include "compiled/soundness.h"
#include "exec/packed_forms.h"
#include "passes/uses.h"

namespace epforge {
namespace {

// Folding leaves values behind that nothing reads any more.
void ClearUnusedValues(Graph& graph) {
  std::vector<bool> is_used(graph.values.size());
  const auto use = [&](const std::vector<ValueId>& ids) {
    for (ValueId id : ids) {
      if (id != kNoValue) is_used[id] = true;
    }
  };
  use(graph.inputs);
  use(graph.outputs);
  for (const Op& op : graph.ops) {
    use(op.inputs);
    use(op.parameters);
    use(op.Outputs());
  }
  for (size_t id = 0; id < is_used.size(); ++id) {
    if (!is_used[id]) graph.values[id] = {};
  }
}

}  // namespace

std::vector<ValueId> LargeConstantsOf(const Graph& graph) {
  std::set<ValueId> read(graph.outputs.begin(), graph.outputs.end());
  for (const Op& op : graph.ops) {
    for (size_t i = 0; i < op.inputs.size() && !op.on_host; ++i) {
      if (!op.packed.Has(i)) read.insert(op.inputs[i]);
    }
  }
  for (ValueId id : graph.inputs) read.erase(id);
  std::vector<ValueId> ids;
  std::copy_if(read.begin(), read.end(), std::back_inserter(ids),
               [&](ValueId id) { return graph.values[id].constant && !graph.values[id].host; });
  return ids;
}

PartitionSaver::PartitionSaver(ArchiveWriter& archive, const Backend& backend, const Target& target)
    : archive_(archive), backend_(backend) {
  Encoder encoder;
  for (const std::string& part : {target.provider, target.architecture, target.options}) {
    encoder.Word(part);
  }
  archive_.Put("TRGT", encoder.bytes());
}

std::vector<std::pair<const Op*, int64_t>> PartitionSaver::NumberForms(Graph& graph,
                                                                       const Weights& weights) {
  std::vector<std::pair<const Op*, int64_t>> fresh;
  const auto* forms = dynamic_cast<const PackedForms*>(&backend_);
  if (!forms) return fresh;
  for (Op& op : graph.ops) {
    const PackedInputs packed = forms->PackedIn(weights, op);
    const auto packing = packed.count > 0 ? forms->SavedPackingOf(graph, op) : std::nullopt;
    if (!packing) continue;
    const auto [entry, is_new] =
        form_numbers_.emplace(std::pair(packed.handle, packing->form), form_numbers_.size());
    op.packed = {packed.count, entry->second};
    if (is_new) fresh.emplace_back(&op, packed.handle);
  }
  return fresh;
}

void PartitionSaver::Save(const std::string& name, const std::string& label,
                          const Loaded& partition) {
  Graph graph = partition.graph;
  RemoveUnusedOps(graph);
  ClearUnusedValues(graph);
  const auto fresh = NumberForms(graph, *partition.weights);
  // What would be refused later had better fail now.
  CheckSoundness(graph);

  Encoder encoder;
  encoder.Word(name);
  encoder.Word(label);
  Encode(graph, encoder);
  for (const bool flag : partition.determines_shapes) encoder.Integer(flag);
  archive_.Put("PART", encoder.bytes());

  for (ValueId id : LargeConstantsOf(graph)) {
    const int weight = graph.values[id].weight;
    if (weight != kNoWeight && !saved_weights_.insert(weight).second) continue;
    archive_.Put("DATA", graph.ContentOf(id), graph.BytesOf(id));
  }
  const auto* forms = dynamic_cast<const PackedForms*>(&backend_);
  if (!forms) return;
  for (const auto& [op, handle] : fresh) forms->Save(graph, *op, handle, archive_);
  const std::string choices = forms->SaveChoices(graph);
  if (!choices.empty()) archive_.Put("tune", choices);
}

}  // namespace epforge
