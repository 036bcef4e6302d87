// What a kernel makes of an operation: a subgraph, or a loop of its own.
#pragma once

#include "subgraph.h"

namespace epforge::xnnpack {

// What a loop has while it runs.
struct Frame {
  const std::vector<void*>& addresses;
  Threads& threads;
  char* scratch;
  // See `Step::spans`.
  const HostTensor* spans = nullptr;

  template <class T = char>
  T* At(ValueId id) const {
    return static_cast<T*>(addresses[id]);
  }
};

class Layer;

// The functions that a kernel leaves here may keep references to the graph and the operation.
struct Lowering {
  const Graph& graph;
  const Op& op;
  // Null unless the operation's weights were packed when the partition was loaded.
  const Layer* layer;
  size_t threads;

  // The kernel sets one of these two.
  std::function<void(Subgraph&)> define = {};
  std::function<void(const Frame&)> run = {};
  size_t scratch_bytes = 0;
  // In the place of that, for an operation with spans: what it needs for so many keys.
  std::function<size_t(size_t keys)> scratch_for = {};

  const Shape& InputShape(size_t index = 0) const { return graph.ShapeOf(op.inputs[index]); }
  const Shape& OutputShape() const { return graph.ShapeOf(op.output); }
};

}  // namespace epforge::xnnpack
