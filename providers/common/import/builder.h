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
      : Emitter(graph, graph.ops, origin, /*knows_shapes=*/false),
        node_(node),
        kind_(kind),
        read_(node.inputs.size()) {}

  const Node& node() const { return node_; }
  // The kind under which the node's importer is registered.
  OpKind kind() const { return kind_; }

  ValueId Input(size_t index) const;
  // `kNoValue` if it is omitted.
  ValueId Optional(size_t index) const { return node_.HasInput(index) ? Input(index) : kNoValue; }
  DataType InputType(size_t index) const { return graph().TypeOf(Input(index)); }
  // An input that decides a shape, or `kNoValue` if it is omitted.
  ValueId Parameter(size_t index) const;
  // The same for a list that older opsets give as an attribute.
  ValueId Parameter(size_t index, std::string_view attribute);
  // Returns what `value` is known by from now on.
  ValueId SetOutput(ValueId value, size_t index = 0);
  // The same, after a Cast to that output's type.
  void SetRounded(ValueId value, size_t index = 0);

  // ORT adds inputs and attributes to its own operators without a new opset. This refuses a node
  // that has one which the importer has not asked for.
  void RefuseUnread() const;

 private:
  const Node& node_;
  const OpKind kind_;
  mutable std::vector<bool> read_;
};

}  // namespace epforge
