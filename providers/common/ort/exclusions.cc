#include "ort/exclusions.h"

#include <algorithm>
#include <utility>

#include "graph/error.h"
#include "graph/log.h"

namespace epforge {
namespace {

std::set<std::string> Split(std::string_view list) {
  std::set<std::string> items;
  while (!list.empty()) {
    std::string_view item = list.substr(0, list.find(','));
    list.remove_prefix(std::min(item.size() + 1, list.size()));
    item.remove_prefix(std::min(item.find_first_not_of(" \t\r\n"), item.size()));
    if (!item.empty()) items.emplace(item.substr(0, item.find_last_not_of(" \t\r\n") + 1));
  }
  return items;
}

// ORT names the values inside an operator that it has spelled out after that operator.
bool IsInside(const Node& node, const std::string& op_type) {
  return node.output_name.rfind("_inlfunc_" + op_type, 0) == 0;
}

}  // namespace

Exclusions::Exclusions(Options& options)
    : operators_(Split(options.TakeText("exclude_ops").value_or(""))),
      node_list_(Text(",", options.TakeText("exclude_nodes").value_or(""), ",")),
      nodes_(Split(node_list_)),
      unmatched_(nodes_),
      min_partition_size_(options.TakeNumber("min_partition_size").value_or(1)) {}

bool Exclusions::IsNamed(const std::string& name) {
  const bool has_comma = name.find(',') != std::string::npos;
  if (has_comma ? node_list_.find(Text(",", name, ",")) == std::string::npos
                : nodes_.count(name) == 0) {
    return false;
  }
  for (const std::string& piece : Split(name)) unmatched_.erase(piece);
  return true;
}

std::vector<std::optional<Refusal>> Exclusions::Find(const std::string& graph_key,
                                                     const std::vector<Node>& nodes) {
  std::vector<std::optional<Refusal>> reasons(nodes.size());
  const std::map<std::string, Excluded>& earlier = remembered_[graph_key];
  // The excluded node, if any, that a value may be an inner value of. Readers come first.
  std::map<ValueId, const Excluded*> wholes;
  std::map<ValueId, const Node*> makers;
  for (size_t i = 0; i < nodes.size() && !earlier.empty(); ++i) {
    for (ValueId id : nodes[i].outputs) makers[id] = &nodes[i];
  }
  for (size_t i = nodes.size(); i-- > 0;) {
    const Node& node = nodes[i];
    const auto ended = earlier.find(node.output_name);
    const Excluded* whole = ended == earlier.end() ? nullptr : &ended->second;
    bool is_part = false;
    for (ValueId id : node.outputs) {
      if (const auto found = wholes.find(id); found != wholes.end()) {
        whole = found->second;
        is_part = true;
      }
    }
    for (ValueId id : node.inputs) {
      const auto maker = whole && id != kNoValue ? makers.find(id) : makers.end();
      if (maker == makers.end() || !IsInside(*maker->second, whole->op_type)) continue;
      wholes[id] = whole;
      is_part = true;
    }
    if (IsNamed(node.name.empty() ? node.output_name : node.name)) {
      reasons[i].emplace(Cause::kExcluded, "the provider option exclude_nodes names it");
    } else if (operators_.count(node.op_type) != 0) {
      reasons[i].emplace(Cause::kExcluded, "the provider option exclude_ops names " + node.op_type);
    } else if (is_part) {
      reasons[i].emplace(whole->refusal.cause,
                         Text("it is a part of ", whole->op_type, ", and ", whole->refusal.what()));
    }
  }
  return reasons;
}

std::optional<Refusal> Exclusions::OfPartition(size_t size) const {
  if (size >= min_partition_size_) return {};
  return Refusal(Cause::kSmallPartition,
                 "its partition has fewer nodes than the provider option "
                 "min_partition_size asks for");
}

void Exclusions::Remember(const std::string& graph_key, const Node& node, const Refusal& refusal) {
  remembered_[graph_key].emplace(node.output_name, Excluded{node.op_type, refusal});
}

void Exclusions::WarnOfUnknownNodes() {
  for (const std::string& name : std::exchange(unmatched_, {})) {
    LogWarning(Text("The provider option exclude_nodes names '", name,
                    "', but the graph as ONNX Runtime optimised it has no such node.")
                   .c_str());
  }
}

}  // namespace epforge
