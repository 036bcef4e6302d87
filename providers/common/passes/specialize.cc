#include "passes/specialize.h"

#include <algorithm>
#include <utility>

#include "ops/emitter.h"
#include "passes/uses.h"

namespace epforge {
namespace {

bool HasWork(const Graph& graph, const Op& op) {
  for (size_t i = 0; i < op.OutputCount(); ++i) {
    if (graph.CountOf(op.Output(i)) > 0) return true;
  }
  return false;
}

bool HasEmptyInput(const Graph& graph, const Op& op) {
  const auto is_empty = [&](ValueId id) { return graph.CountOf(id) == 0; };
  return std::any_of(op.inputs.begin(), op.inputs.end(), is_empty);
}

void SimplifyInto(Graph& graph, Op op) {
  if (Definition::Simplify* const simplify = Define(op.kind).simplify) {
    Emitter emitter(graph, graph.ops, op, /*knows_shapes=*/true);
    simplify(emitter, op);
  }
  if (graph.CountOf(op.inputs[0]) == 0) {
    Fail("its input of shape ", graph.ShapeOf(op.inputs[0]), " is empty");
  }
  graph.ops.push_back(std::move(op));
}

}  // namespace

void Specialize(Graph& graph, const Backend& backend) {
  Resolve(graph, backend);
  ShareRotaryTables(graph);
  Fuse(graph, backend);
  FuseAttention(graph, backend);
  Simplify(graph);
}

void Resolve(Graph& graph, const Backend& backend) {
  for (Op& op : std::exchange(graph.ops, {})) {
    Naming(std::string(op.node), [&] {
      if (!Is(op, kComposite)) InferShapes(graph, op);
      Settle(graph, std::move(op), backend);
    });
  }
}

void Settle(Graph& graph, Op op, const Backend& backend) {
  const Definition& definition = Define(op.kind);
  const bool has_parts = definition.decompose && definition.outline;
  const bool is_composite = definition.Is(kComposite);
  if (!is_composite && !HasWork(graph, op)) {
    Evaluate(graph, op);
  } else if (is_composite || (has_parts && (op.on_host || HasEmptyInput(graph, op) ||
                                            !backend.Accepts(graph, op)))) {
    for (Op& part : PartsOf(graph, op, definition.decompose, /*knows_shapes=*/true)) {
      Settle(graph, std::move(part), backend);
    }
  } else if (op.on_host) {
    Evaluate(graph, op);
  } else {
    graph.ops.push_back(std::move(op));
  }
}

void Simplify(Graph& graph) {
  for (Op& op : std::exchange(graph.ops, {})) {
    Naming(std::string(op.node), [&] { SimplifyInto(graph, std::move(op)); });
  }
  RemoveUnusedOps(graph);
}

}  // namespace epforge
