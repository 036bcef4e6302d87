// A model runs in stages: some nodes on the CPU, then one partition. Each node goes to the earliest
// stage that has its inputs, except that a DequantizeLinear or a Transpose waits for its readers.

#include "ort/partitioner.h"

#include <algorithm>
#include <unordered_map>

#include "import/import_node.h"
#include "ops/definition.h"
#include "passes/decompose.h"
#include "passes/host.h"

namespace epforge {
namespace {

// The first stage in which a value is at hand for each kind of reader.
struct Availability {
  size_t cpu = 0;
  size_t device = 0;
  size_t planning = 0;
  // For the operations that have the trait `kCounts`.
  size_t counting = 0;
};

class Stages {
 public:
  explicit Stages(const Graph& graph) : graph_(graph), values_(graph.values.size()) {}

  void PlaceOnCpu(const Node& node) {
    const size_t stage = std::max(Latest(node.inputs, &Availability::cpu),
                                  Latest(node.implicit_inputs, &Availability::cpu));
    for (ValueId id : node.outputs) {
      if (id != kNoValue) values_[id] = {stage, stage, stage, stage};
    }
  }

  // The graph's operations are those of `node`.
  size_t PlaceOnDevice(const Node& node) {
    values_.resize(graph_.values.size());
    size_t stage = Latest(node.inputs, &Availability::device);
    for (const Op& op : graph_.ops) {
      stage = std::max(stage, Latest(op.parameters, &Availability::planning));
      if (Is(op, kCounts)) stage = std::max(stage, Latest(op.inputs, &Availability::counting));
    }
    for (const Op& op : graph_.ops) {
      const bool plannable =
          Is(op, kPlanned) ||
          (CanEvaluate(op) && Latest(op.inputs, &Availability::planning) <= stage);
      const bool countable = plannable || (CanCount(graph_, op) &&
                                           Latest(op.inputs, &Availability::counting) <= stage);
      for (ValueId id : op.Outputs()) {
        values_[id] = {stage + 1, stage, stage + !plannable, stage + !countable};
      }
    }
    return stage;
  }

 private:
  size_t Latest(const std::vector<ValueId>& ids, size_t Availability::* reader) const {
    size_t stage = 0;
    for (ValueId id : ids) {
      if (id != kNoValue) stage = std::max(stage, values_[id].*reader);
    }
    return stage;
  }

  const Graph& graph_;
  std::vector<Availability> values_;
};

// Whether no part of the operations could be needed while planning.
bool OnlyComputes(const Graph& graph) {
  const auto varies = [&](ValueId id) { return id != kNoValue && !graph.values[id].constant; };
  return std::none_of(graph.ops.begin(), graph.ops.end(), [&](const Op& op) {
    return CanEvaluate(op) || std::any_of(op.parameters.begin(), op.parameters.end(), varies);
  });
}

struct Placement {
  size_t stage;
  bool only_computes;
};

// A weight or a cache is at hand from the start, but only a reader in the same partition can absorb
// its dequantisation or its transposition.
void DelayAbsorbable(const std::vector<Node>& nodes,
                     std::vector<std::optional<Placement>>& placements) {
  std::unordered_map<ValueId, size_t> needed_by;
  for (size_t index = nodes.size(); index-- > 0;) {
    const Node& node = nodes[index];
    std::optional<Placement>& placement = placements[index];
    const bool waits = node.op_type == "DequantizeLinear" || node.op_type == "Transpose";
    if (placement && waits && needed_by.count(node.outputs[0])) {
      placement->stage = std::max(placement->stage, needed_by[node.outputs[0]]);
    }
    const size_t stage = placement && placement->only_computes ? placement->stage : 0;
    for (const auto* ids : {&node.inputs, &node.implicit_inputs}) {
      for (ValueId id : *ids) {
        size_t& earliest = needed_by.emplace(id, stage).first->second;
        earliest = std::min(earliest, stage);
      }
    }
  }
}

}  // namespace

bool IsTableLookup(const Node& node, const Graph& graph) {
  constexpr size_t kMinTableBytes = 4 << 20;
  return node.domain.empty() && node.op_type == "Gather" && graph.values[node.inputs[0]].constant &&
         graph.BytesOf(node.inputs[0]) >= kMinTableBytes;
}

Partitioning PartitionNodes(const std::vector<Node>& nodes, Graph graph, const Backend& backend,
                            const std::vector<std::optional<Refusal>>& exclusions,
                            bool lookups_apart) {
  Partitioning result;
  Stages stages(graph);
  ShapeArithmetic arithmetic;
  std::vector<std::vector<size_t>> lookups;
  std::vector<std::optional<Placement>> placements(nodes.size());
  for (size_t index = 0; index < nodes.size(); ++index) {
    const Node& node = nodes[index];
    if (node.taken) {
      stages.PlaceOnCpu(node);
      continue;
    }
    graph.ops.clear();
    try {
      if (exclusions[index]) throw *exclusions[index];
      const auto unread = [](ValueId id) { return id == kNoValue; };
      if (std::all_of(node.outputs.begin(), node.outputs.end(), unread)) {
        Refuse(Cause::kUnused, "nothing reads its outputs");
      }
      ImportNode(node, graph);
      Adapt(graph, backend);
      for (const Op& op : graph.ops) {
        if (!arithmetic.Includes(graph, op)) CheckWithParts(graph, op, backend);
      }
    } catch (const Error& error) {
      const auto* refusal = dynamic_cast<const Refusal*>(&error);
      result.refusals.emplace_back(index,
                                   refusal ? *refusal : Refusal(Cause::kInvalid, error.what()));
      stages.PlaceOnCpu(node);
      continue;
    }
    if (lookups_apart && IsTableLookup(node, graph)) {
      lookups.push_back({index});
      stages.PlaceOnCpu(node);
      continue;
    }
    placements[index] = {stages.PlaceOnDevice(node), OnlyComputes(graph)};
  }
  DelayAbsorbable(nodes, placements);
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (!placements[index]) continue;
    const size_t stage = placements[index]->stage;
    if (stage >= result.groups.size()) result.groups.resize(stage + 1);
    result.groups[stage].push_back(index);
  }
  result.groups.insert(result.groups.begin(), lookups.begin(), lookups.end());
  return result;
}

}  // namespace epforge
