#pragma once

#include "import/node.h"
#include "ops/emitter.h"

namespace epforge {

// Turns one node into operations. Shapes may be unknown here, so what depends on them is left to
// the kinds' inference, or is computed from `ShapeOf`. `Refuse` leaves the node to the CPU.
class Builder : public Emitter {
 public:
  // `origin` has the node's label.
  Builder(const Node& node, OpKind kind, Graph& graph, const Op& origin)
      : Emitter(graph, graph.ops, origin, /*knows_shapes=*/false), node_(node), kind_(kind) {}

  const Node& node() const { return node_; }
  // The kind under which the node's importer is registered.
  OpKind kind() const { return kind_; }

  ValueId Input(size_t index) const;
  DataType InputType(size_t index) const { return graph().TypeOf(Input(index)); }
  // An input that decides a shape, or `kNoValue` if it is omitted.
  ValueId Parameter(size_t index) const;
  // The same for a list that older opsets give as an attribute.
  ValueId Parameter(size_t index, std::string_view attribute);
  // Returns what `value` is known by from now on.
  ValueId SetOutput(ValueId value, size_t index = 0);

 private:
  const Node& node_;
  const OpKind kind_;
};

}  // namespace epforge
