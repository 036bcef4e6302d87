// The provider options that keep nodes on the CPU.
#pragma once

#include <set>

#include "graph/error.h"
#include "import/node.h"
#include "options.h"

namespace epforge {

class Exclusions {
 public:
  explicit Exclusions(Options& options);

  // For each of a graph's nodes, any reason to keep it on the CPU.
  std::vector<std::optional<Refusal>> Find(const std::string& graph_key,
                                           const std::vector<Node>& nodes);
  // The same for each node of a partition of this size.
  std::optional<Refusal> OfPartition(size_t size) const;
  // If the CPU has no kernel for `node`, ORT offers the parts of its function, which must stay too.
  void Remember(const std::string& graph_key, const Node& node, const Refusal& refusal);
  // Warns, once, of each entry of exclude_nodes that has matched no node.
  void WarnOfUnknownNodes();

 private:
  struct Excluded {
    std::string op_type;
    Refusal refusal;
  };

  bool IsNamed(const std::string& name);

  std::set<std::string> operators_;
  std::string node_list_;
  std::set<std::string> nodes_;
  std::set<std::string> unmatched_;
  uint64_t min_partition_size_;
  // By graph, then by the name of the first output.
  std::map<std::string, std::map<std::string, Excluded>> remembered_;
};

}  // namespace epforge
