#include "passes/decompose.h"

#include <utility>

#include "ops/emitter.h"

namespace epforge {
namespace {

void AddOrDecompose(Graph& graph, Op op, const Backend& backend, std::vector<Op>& ops) {
  const Definition& definition = Define(op.kind);
  const bool has_parts = definition.decompose && !definition.outline;
  const std::optional<Cause> cause = has_parts ? ObjectionTo(graph, op, backend) : std::nullopt;
  // A backend that has the kernel decides the types.
  if (!cause || cause == Cause::kType) return ops.push_back(std::move(op));

  const size_t first = ops.size();
  for (Op& part : PartsOf(graph, op, definition.decompose, /*knows_shapes=*/false)) {
    AddOrDecompose(graph, std::move(part), backend, ops);
  }
  // If a part is refused too, the more telling of the two reasons is to be shown.
  for (size_t i = first; i < ops.size() && cause != Cause::kOperator; ++i) {
    if (!ObjectionTo(graph, ops[i], backend)) continue;
    ops.resize(first);
    return ops.push_back(std::move(op));
  }
}

}  // namespace

void Decompose(Graph& graph, const Backend& backend) {
  for (Op& op : std::exchange(graph.ops, {}))
    AddOrDecompose(graph, std::move(op), backend, graph.ops);
}

void Adapt(Graph& graph, const Backend& backend) {
  MultiplyAsIntegers(graph, backend);
  Decompose(graph, backend);
  Widen(graph, backend);
}

bool KeepIfAccepted(Graph& graph, size_t first, const Backend& backend) {
  for (size_t i = first; i < graph.ops.size(); ++i) {
    if (!ObjectionTo(graph, graph.ops[i], backend)) continue;
    graph.ops.resize(first);
    return false;
  }
  return true;
}

std::optional<Cause> ObjectionTo(Graph& graph, const Op& op, const Backend& backend) {
  try {
    CheckWithParts(graph, op, backend);
    return std::nullopt;
  } catch (const Refusal& refusal) {
    return refusal.cause;
  }
}

void CheckWithParts(Graph& graph, const Op& op, const Backend& backend) {
  const Definition& definition = Define(op.kind);
  if (definition.Is(kFolded)) return;
  if (!definition.outline || !definition.decompose) {
    backend.Check(graph, op);
  } else if (!definition.Is(kComposite) && backend.Accepts(graph, op)) {
    return;
  }
  if (!definition.outline) return;
  const size_t count = graph.values.size();
  for (const Op& part : PartsOf(graph, op, definition.outline, /*knows_shapes=*/false)) {
    CheckWithParts(graph, part, backend);
  }
  graph.values.resize(count);
}

}  // namespace epforge
