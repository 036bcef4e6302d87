#pragma once

#include "backend.h"
#include "import/node.h"

namespace epforge {

// Nodes are given by their place in the list that was partitioned.
struct Partitioning {
  std::vector<std::vector<size_t>> groups;
  std::vector<std::pair<size_t, Refusal>> refusals;
};

// Whether `node` reads a few rows of a large constant, such as an embedding table.
bool IsTableLookup(const Node& node, const Graph& graph);

// Groups the nodes that `backend` can run, so that no path leaves a group and comes back to it,
// and so that within a group no shape depends on what the device computes. `exclusions` has,
// for each node, any reason to refuse it. With `lookups_apart`, each table lookup is a
// group of its own.
Partitioning PartitionNodes(const std::vector<Node>& nodes, Graph graph, const Backend& backend,
                            const std::vector<std::optional<Refusal>>& exclusions,
                            bool lookups_apart);

}  // namespace epforge
