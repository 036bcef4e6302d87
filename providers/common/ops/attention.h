#pragma once

#include "graph/graph.h"

namespace epforge {

// Attention is cut into parts that have no more scores than this, down to one query for each head.
inline constexpr int64_t kMaxScores = 1 << 23;

// The extents of an Attention or a CausalAttention.
struct AttentionSizes {
  AttentionSizes(const Graph& graph, const Op& op);

  // How many matrices of keys there are, over the whole batch.
  int64_t groups;
  // How many matrices of queries share one of those, and how many rows each has.
  int64_t heads;
  int64_t queries;
  int64_t keys;
  // Of a query or a key, and of a value.
  int64_t depth;
  int64_t width;

  int64_t RowsOfGroup() const { return heads * queries; }
  // Whether a backend that holds all the scores at once should refuse it, and so get its parts.
  bool HasTooManyScores() const {
    return queries > 1 && groups * RowsOfGroup() > kMaxScores / keys;
  }
};

}  // namespace epforge
