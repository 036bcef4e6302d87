// A Chain is a row of elementwise operations on floats, each of which reads the result of the one
// before. Each result is rounded to the tensors' type, as if it were stored.
#pragma once

#include "graph/graph.h"

namespace epforge {

// These stand in the place of an input's index.
inline constexpr int64_t kPreviousResult = -1;
inline constexpr int64_t kNoOperand = -2;

struct Link {
  OpKind kind;
  // Each is the index of one of the Chain's inputs. At least one is `kPreviousResult`.
  int64_t left = kPreviousResult;
  int64_t right = kNoOperand;
  // Clip's bounds, or the `Coefficients` alpha and scale.
  float first = 0;
  float second = 0;
};

// Whether a plain operation can be a link.
bool IsChainable(const Graph& graph, const Op& op);

// Of a Chain, or of a chainable operation as a Chain of one link.
std::vector<Link> LinksOf(const Op& op);
Chaining ChainingOf(const std::vector<Link>& links);

}  // namespace epforge
