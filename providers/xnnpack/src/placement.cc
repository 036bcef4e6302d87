#include "placement.h"

#include <xnnpack.h>

#include <algorithm>
#include <cstring>

namespace epforge::xnnpack {
namespace {

enum class Use { kNone, kLookedUp, kRead };

// These make several passes over their output, and load the end of each row as a whole vector.
bool ReadsPastItsOutput(const Graph& graph, const Op& op) {
  if (op.kind != OpKind::kMaxPool && op.kind != OpKind::kSoftmax) return false;
  return graph.ShapeOf(op.output).back() * SizeOf(graph.TypeOf(op.output)) % XNN_EXTRA_BYTES != 0;
}

}  // namespace

Placement::Placement(const Graph& graph, const Constants& constants)
    : graph_(graph), layout_(PlanMemory(graph)), fixed_(graph.values.size()) {
  std::vector<Use> uses(graph.values.size());
  std::vector<bool> computed(graph.values.size());
  for (const Op& op : graph.ops) {
    if (op.kind == OpKind::kReshape) continue;
    computed[op.output] = true;
    if (ReadsPastItsOutput(graph, op)) uses[op.output] = Use::kRead;
    for (ValueId id : op.inputs) {
      Use& use = uses[layout_.owner[id]];
      use = std::max(use, op.kind == OpKind::kGather ? Use::kLookedUp : Use::kRead);
    }
  }

  std::vector<bool> placed(graph.values.size());
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const ValueId id = layout_.owner[graph.outputs[i]];
    if (computed[id] && !placed[id]) {
      placed[id] = true;
      uses[id] == Use::kNone ? written_in_place_.push_back(i) : PlaceInArena(id);
    }
    uses[id] = Use::kRead;
  }
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const ValueId id = graph.inputs[i];
    placed[id] = true;
    // No output can be bound to a constant's memory.
    if (uses[id] == Use::kLookedUp && graph.values[id].constant) {
      read_in_place_.push_back(i);
    } else if (uses[id] != Use::kNone) {
      PlaceInArena(id);
    }
  }
  for (size_t id = 0; id < uses.size(); ++id) {
    if (uses[id] != Use::kNone && !placed[id] && !computed[id]) PlaceConstant(id, constants);
  }
}

void Placement::PlaceInArena(ValueId id) {
  layout_.offsets.emplace_back(id, layout_.arena_bytes);
  layout_.arena_bytes += Footprint(graph_.BytesOf(id));
}

void Placement::PlaceConstant(ValueId id, const Constants& constants) {
  if (const auto found = constants.find(id); found != constants.end()) {
    fixed_[id] = found->second->data();
  } else if (graph_.CountOf(id) > 0) {
    const std::vector<uint8_t>& content = graph_.HostOf(id).bytes();
    fixed_[id] = own_constants_.emplace_back(content.data(), content.size()).data();
  }
}

std::vector<void*> Placement::Enter(char* arena, const std::vector<Buffer>& inputs,
                                    const std::vector<Buffer>& outputs) const {
  std::vector<void*> addresses = fixed_;
  for (const auto& [id, offset] : layout_.offsets) addresses[id] = arena + offset;
  for (size_t i : read_in_place_) addresses[graph_.inputs[i]] = inputs[i].data;
  for (size_t i : written_in_place_) addresses[layout_.owner[graph_.outputs[i]]] = outputs[i].data;
  for (size_t id = 0; id < addresses.size(); ++id) addresses[id] = addresses[layout_.owner[id]];
  for (size_t i = 0; i < inputs.size(); ++i) {
    Copy(addresses[graph_.inputs[i]], inputs[i].data, graph_.inputs[i]);
  }
  return addresses;
}

void Placement::Leave(const std::vector<void*>& addresses,
                      const std::vector<Buffer>& outputs) const {
  for (size_t i = 0; i < outputs.size(); ++i) {
    Copy(outputs[i].data, addresses[graph_.outputs[i]], graph_.outputs[i]);
  }
}

void Placement::Copy(void* to, const void* from, ValueId id) const {
  if (to && from && to != from) std::memcpy(to, from, graph_.BytesOf(id));
}

}  // namespace epforge::xnnpack
