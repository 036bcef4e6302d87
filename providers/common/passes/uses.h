// What passes that match patterns share.
#pragma once

#include <algorithm>

#include "graph/graph.h"

namespace epforge {

// Who writes and reads each value. It points into the graph, so it sees an operation that is
// rewritten in place, but it does not count the readers again.
class Uses {
 public:
  explicit Uses(const Graph& graph);

  // Null for `kNoValue`, an input, a constant or a result of shape arithmetic.
  const Op* Producer(ValueId id) const { return id == kNoValue ? nullptr : producers_[id]; }
  // Also null for a producer of another kind.
  const Op* Producer(ValueId id, OpKind kind) const;
  // Leaving the graph counts as being read, and being measured does not.
  int ReadsOf(ValueId id) const { return readers_[id]; }
  bool IsReadOnce(ValueId id) const { return readers_[id] == 1; }

 private:
  std::vector<const Op*> producers_;
  std::vector<int> readers_;
};

template <class Predicate>
void RemoveOps(Graph& graph, const Predicate& predicate) {
  graph.ops.erase(std::remove_if(graph.ops.begin(), graph.ops.end(), predicate), graph.ops.end());
}

// Removes the operations on which no output depends.
void RemoveUnusedOps(Graph& graph);

}  // namespace epforge
