#include "exec/weights.h"

#include "exec/mapped.h"
#include "passes/uses.h"

namespace epforge {

Block UploadConstants(const Graph& graph, Storage& storage, const MemoryRules& rules,
                      std::vector<void*>& addresses) {
  addresses.resize(graph.values.size());
  std::vector<bool> read(graph.values.size());
  for (ValueId id : graph.outputs) read[id] = true;
  for (const Op& op : graph.ops) {
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      if (!op.packed.Has(i)) read[op.inputs[i]] = true;
    }
  }
  std::vector<ValueId> uploads;
  size_t bytes = 0;
  for (size_t id = 0; id < graph.values.size(); ++id) {
    if (!read[id] || !graph.ContentOf(id) || addresses[id]) continue;
    uploads.push_back(id);
    bytes += rules.Footprint(graph.BytesOf(id));
  }
  if (bytes == 0) return nullptr;

  const auto binding = storage.Bind();
  Block block = storage.Take(bytes);
  char* next = block.get();
  for (ValueId id : uploads) {
    storage.Copy(storage.At(next), {const_cast<void*>(graph.ContentOf(id))}, graph.BytesOf(id));
    ReleaseMappedPages(graph.ContentOf(id), graph.BytesOf(id));
    addresses[id] = next;
    next += rules.Footprint(graph.BytesOf(id));
  }
  return block;
}

LoadedWeights SessionWeights::Load(const Graph& partition) {
  // No plan runs the host's operations, or those whose results are only measured.
  Graph graph = partition;
  RemoveOps(graph, [](const Op& op) { return op.on_host; });
  RemoveUnusedOps(graph);

  LoadedWeights loaded;
  for (Op& op : graph.ops) {
    op.packed = Naming(op.node, [&] { return Pack(graph, op); });
    if (op.packed.Any()) loaded.packed[op.output] = op.packed;
    for (ValueId id : op.inputs) {
      const void* content = graph.values[id].initializer;
      if (content && op.packed.Any()) ReleaseMappedPages(content, graph.BytesOf(id));
    }
  }
  for (const Value& value : graph.values) {
    const auto held = plain_.find(value.weight);
    loaded.addresses.push_back(held == plain_.end() ? nullptr : held->second);
  }
  blocks_.push_back(UploadConstants(graph, storage_, kernels_.Rules(), loaded.addresses));
  for (size_t id = 0; id < graph.values.size(); ++id) {
    const int weight = graph.values[id].weight;
    if (weight != kNoWeight && loaded.addresses[id]) plain_[weight] = loaded.addresses[id];
  }
  return loaded;
}

PackedInputs SessionWeights::Pack(const Graph& graph, const Op& op) {
  if (op.packed.count > 0) return op.packed;  // It was restored.
  const std::optional<Packing> packing = kernels_.PackingOf(graph, op);
  if (!packing) return {};
  const int weight = graph.values[op.inputs[1]].weight;
  const std::string key = Text(weight, " ", packing->form);
  if (const auto held = packed_.find(key); held != packed_.end()) {
    return {packing->count, held->second};
  }
  const int64_t handle = kernels_.Pack(graph, op, Keeper());
  if (weight != kNoWeight) packed_[key] = handle;
  return {packing->count, handle};
}

int64_t SessionWeights::Restore(const Graph& graph, const Op& op, ArchiveReader& archive) {
  return kernels_.Restore(graph, op, archive, Keeper());
}

Kernels::Keep SessionWeights::Keeper() {
  return [this](const void* content, size_t bytes) -> void* {
    const auto binding = storage_.Bind();
    char* copy = blocks_.emplace_back(storage_.Take(kernels_.Rules().Footprint(bytes))).get();
    storage_.Copy(storage_.At(copy), {const_cast<void*>(content)}, bytes);
    return copy;
  };
}

}  // namespace epforge
