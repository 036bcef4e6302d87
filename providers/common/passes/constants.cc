#include "passes/constants.h"

#include <algorithm>

#include "graph/text.h"
#include "ops/definition.h"
#include "passes/uses.h"

namespace epforge {
namespace {

template <class Visit>
void ForEachOperand(Op& op, const Visit& visit) {
  for (auto* ids : {&op.inputs, &op.parameters}) {
    for (ValueId& id : *ids) {
      if (id != kNoValue) visit(id);
    }
  }
}

}  // namespace

void ConstantFolder::Fold(Graph& graph, KindSet spared) {
  std::vector<int> readers(graph.values.size());
  for (Op& op : graph.ops) ForEachOperand(op, [&](ValueId id) { ++readers[id]; });
  std::vector<bool> leaves(graph.values.size());
  for (ValueId id : graph.outputs) leaves[id] = true;

  for (Op& op : graph.ops) {
    bool is_known = !op.on_host && !op.quantized && op.OutputCount() == 1 && !leaves[op.output] &&
                    !spared.Has(op.kind) && Define(op.kind).evaluate;
    ForEachOperand(op, [&](ValueId id) {
      is_known = is_known && (graph.values[id].host || graph.ContentOf(id));
    });
    if (!is_known || !Replace(graph, op)) continue;
    graph.values[op.output].has_several_readers |= readers[op.output] > 1;
    // In a chain, each result goes as soon as the next is there.
    ForEachOperand(op, [&](ValueId id) {
      if (--readers[id] == 0 && results_.erase(id)) graph.values[id].initializer = nullptr;
    });
  }
  RemoveOps(graph, [&](const Op& op) { return graph.values[op.output].constant; });
}

bool ConstantFolder::Replace(Graph& graph, const Op& op) {
  // The operation alone. Its text, with the numbers of its weights, tells it from any other.
  Graph alone;
  Op copy = op;
  copy.node.clear();
  std::string recipe;
  int64_t limit = kMaxHostElements;
  bool is_shared = false;
  bool is_named = true;
  std::vector<const void*> contents;
  ForEachOperand(copy, [&](ValueId& id) {
    const Value& value = graph.values[id];
    limit = std::max(limit, graph.CountOf(id));
    if (!value.host) recipe += Text(value.weight, " ");
    is_named = is_named && (value.host || value.weight != kNoWeight);
    is_shared = is_shared || (value.has_several_readers && id == op.inputs[0]);
    contents.push_back(graph.ContentOf(id));
    id = alone.AddValue({value.type, value.shape, true, value.host});
  });
  copy.output = alone.AddValue(graph.TypeOf(op.output), {});
  alone.ops = {copy};
  recipe += Print(alone);
  for (size_t id = 0; id < contents.size(); ++id) {
    Value& value = alone.values[id];
    if (value.host) {
      recipe.append(value.host->bytes().begin(), value.host->bytes().end());
    } else {
      value.host = std::make_shared<HostTensor>(value.type, *value.shape, contents[id]);
    }
  }
  try {
    InferShapes(alone, copy);
    const int64_t count = alone.CountOf(copy.output);
    const bool may_grow = Is(op, kUnpacks) || graph.values[op.output].constant;
    if ((count > limit && !may_grow) || count == 0) return false;
    Evaluate(alone, copy);
  } catch (const Error&) {
    return false;  // The plan will report it, with the node's name.
  }
  const std::shared_ptr<const HostTensor> result = alone.values[copy.output].host;
  const bool is_small = result->count() <= kMaxHostElements;
  if (!is_small) results_[op.output] = result;
  graph.values[op.output] = {result->type(),
                             result->shape(),
                             /*constant=*/true,
                             is_small ? result : nullptr,
                             result->bytes().data(),
                             is_named ? numbering_(recipe) : kNoWeight,
                             is_shared};
  return true;
}

}  // namespace epforge
