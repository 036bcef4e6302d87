#include "ort/compiled_model.h"

#include <algorithm>
#include <cstring>

#include "ort/model.h"

namespace epforge {
namespace {

template <class Work>
auto WithArchive(const ContextNode& context, const Path& model, const Work& work) {
  if (context.is_embedded) {
    const char* next = context.content.data();
    const auto read = [&](void* data, size_t bytes) {
      std::memcpy(data, next, bytes);
      next += bytes;
    };
    return work(ArchiveReader(read, context.content.size(), context.seal));
  }
  if (model.empty()) {
    Fail("The compiled model has a side file, and was given as bytes. Open it by its path, or ",
         "give that path in the session entry ep.context_file_path.");
  }
  SideFileReader file(model, context.content);
  const auto read = [&](void* data, size_t bytes) { file.Read(data, bytes); };
  return work(ArchiveReader(read, file.size(), context.seal));
}

// Fails unless `infos` are as many as `ids`, and of their types.
void CheckFit(const std::vector<const OrtValueInfo*>& infos, const Graph& graph,
              const std::vector<ValueId>& ids) {
  const auto fits = [&](const OrtValueInfo* info, ValueId id) {
    if (!info) return false;
    const DataType type = ReadType(info).type;
    return type == DataType::kUndefined || type == graph.TypeOf(id);
  };
  if (!std::equal(infos.begin(), infos.end(), ids.begin(), ids.end(), fits)) {
    FailDamaged("a node has other inputs or outputs than its partition");
  }
}

// For each of `wanted`, its place among `all`.
std::vector<size_t> PlacesOf(const std::vector<const OrtValueInfo*>& wanted,
                             const std::vector<const OrtValueInfo*>& all) {
  std::map<std::string, size_t> by_name;
  for (size_t i = 0; i < all.size(); ++i) {
    by_name.emplace(Get<const char*>(Ort().GetValueInfoName, all[i]), i);
  }
  std::vector<size_t> places;
  for (const OrtValueInfo* info : wanted) {
    places.push_back(by_name.at(Get<const char*>(Ort().GetValueInfoName, info)));
  }
  return places;
}

}  // namespace

CompiledModel::CompiledModel(const std::vector<const OrtNode*>& nodes, const Path& path,
                             Backend& backend, const Target& target,
                             const WeightNumbering& numbering) {
  // By the archive's checksum.
  std::map<uint64_t, std::multiset<std::string>> wanted;
  std::map<uint64_t, ContextNode> holders;
  for (const OrtNode* node : nodes) {
    ContextNode context = ReadContextNode(node);
    const uint64_t checksum = context.seal.checksum;
    keys_[node] = {checksum, context.partition};
    wanted[checksum].insert(context.partition);
    if (!context.content.empty()) holders.try_emplace(checksum, std::move(context));
  }
  for (auto& holder : holders) {
    const uint64_t checksum = holder.first;
    const ContextNode context = std::move(holder.second);  // Frees embedded data once it is read.
    const WeightNumbering own = [&](const std::string& weight) {
      return numbering(Text("compiled ", checksum, " ", weight));
    };
    auto restored = WithArchive(context, path, [&](ArchiveReader archive) {
      return RestorePartitions(archive, wanted[checksum], backend, target, own);
    });
    for (auto& [name, partition] : restored) {
      partitions_.emplace(Key(checksum, name), std::move(partition));
    }
  }
}

FittedPartition CompiledModel::Take(const OrtNode* node, const OrtNode* fused) {
  auto found = partitions_.extract(keys_.at(node));
  if (!found) FailDamaged("the data of a node is missing");
  FittedPartition partition{found.mapped().label, std::move(found.mapped().loaded), {}};
  Graph& graph = partition.loaded.graph;
  std::vector<const OrtValueInfo*> inputs = InputsOf(node);
  // Those that are there only for the sake of subgraphs.
  while (inputs.size() > graph.inputs.size() && inputs.back() &&
         Get<bool>(Ort().ValueInfo_IsConstantInitializer, inputs.back())) {
    inputs.pop_back();
  }
  const std::vector<const OrtValueInfo*> outputs = OutputsOf(node);
  CheckFit(inputs, graph, graph.inputs);
  CheckFit(outputs, graph, graph.outputs);
  // ORT's optimiser may have merged two inputs, or removed the readers of an output.
  partition.slots = PlacesOf(inputs, InputsOf(fused));
  std::vector<ValueId> kept;
  for (size_t place : PlacesOf(OutputsOf(fused), outputs)) kept.push_back(graph.outputs[place]);
  graph.outputs = std::move(kept);
  return partition;
}

}  // namespace epforge
