#include "exec/placement.h"

#include "ops/definition.h"

namespace epforge {

Placement::Placement(Session& session, const Graph& graph, const std::vector<void*>& weights,
                     size_t spare_bytes)
    : session_(session),
      storage_(*session.storage),
      graph_(graph),
      layout_(PlanMemory(graph, session.rules)),
      spare_bytes_(session.rules.Footprint(spare_bytes)),
      constants_(weights),
      own_constants_(UploadConstants(graph, storage_, session.rules, constants_)) {
  std::vector<bool> used(graph.values.size());
  std::vector<bool> computed(graph.values.size());
  std::vector<bool> needs_tail(graph.values.size());
  for (const Op& op : graph.ops) {
    if (Is(op, kAliases)) continue;
    const auto use = [&](ValueId id) {
      used[OwnerOf(id)] = true;
      if (session.kernels->ReadsPastEnd(graph, op, id)) needs_tail[OwnerOf(id)] = true;
    };
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      if (!op.packed.Has(i)) use(op.inputs[i]);
    }
    for (size_t i = 0; i < op.OutputCount(); ++i) {
      use(op.Output(i));
      computed[op.Output(i)] = true;
    }
  }
  // A capture holds addresses, and the caller's change from run to run.
  const auto port = [&](size_t index, ValueId id) {
    return Port{index, id, graph.BytesOf(id), !needs_tail[id] && !session.capture};
  };
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const ValueId id = OwnerOf(graph.outputs[i]);
    output_bytes_.push_back(graph.BytesOf(id));
    if (computed[id]) outputs_.push_back(port(i, id));
    computed[id] = false;
    used[id] = true;
  }
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const ValueId id = graph.inputs[i];
    if (used[id] && !constants_[id]) inputs_.push_back(port(i, id));
  }
}

bool Placement::IsUsable(const Port& port, Buffer buffer) const {
  return port.may_be_in_place && buffer.on_device == storage_.IsOnDevice() &&
         reinterpret_cast<uintptr_t>(buffer.data) % session_.rules.caller_alignment == 0;
}

// IOBinding lets a caller bind one tensor as an input and as an output.
bool Placement::OverlapsOutput(const Port& input, Buffer buffer,
                               const std::vector<Buffer>& outputs) const {
  const auto begin = reinterpret_cast<uintptr_t>(buffer.data);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto other = reinterpret_cast<uintptr_t>(outputs[i].data);
    if (begin < other + output_bytes_[i] && other < begin + input.bytes) return true;
  }
  return false;
}

char* Placement::Enter(Context& context, const std::vector<Buffer>& inputs,
                       const std::vector<Buffer>& outputs) const {
  std::vector<void*>& addresses = context.addresses;
  addresses = constants_;
  size_t end = layout_.arena_bytes + spare_bytes_;
  const auto place = [&](const Port& port, Buffer buffer, bool in_place) {
    addresses[port.id] = in_place ? buffer.data : nullptr;
    if (!in_place) end += session_.rules.Footprint(port.bytes);
  };
  for (const Port& port : inputs_) {
    const Buffer buffer = inputs[port.index];
    place(port, buffer, IsUsable(port, buffer) && !OverlapsOutput(port, buffer, outputs));
  }
  for (const Port& port : outputs_) {
    place(port, outputs[port.index], IsUsable(port, outputs[port.index]));
  }

  char* arena = context.Arena(end);
  for (const auto& [id, offset] : layout_.offsets) addresses[id] = arena + offset;
  char* next = arena + layout_.arena_bytes + spare_bytes_;
  for (const std::vector<Port>* ports : {&inputs_, &outputs_}) {
    for (const Port& port : *ports) {
      if (addresses[port.id]) continue;
      addresses[port.id] = next;
      next += session_.rules.Footprint(port.bytes);
    }
  }
  return arena + layout_.arena_bytes;
}

bool Placement::Queue(Context& context, Buffer to, Buffer from, size_t bytes) const {
  if (bytes == 0 || to.data == from.data) return true;
  return to.on_device && from.on_device && context.stream().QueueCopy(to.data, from.data, bytes);
}

void Placement::Feed(Context& context, const std::vector<Buffer>& inputs) const {
  for (const Port& port : inputs_) {
    const Buffer to = storage_.At(context.addresses[port.id]);
    const Buffer from = inputs[port.index];
    if (!Queue(context, to, from, port.bytes)) storage_.Copy(to, from, port.bytes);
  }
}

void Placement::QueueDelivery(Context& context, const std::vector<Buffer>& outputs) const {
  context.undelivered.clear();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Buffer from = storage_.At(context.addresses[OwnerOf(graph_.outputs[i])]);
    if (!Queue(context, outputs[i], from, output_bytes_[i])) context.undelivered.push_back(i);
  }
}

void Placement::Deliver(Context& context, const std::vector<Buffer>& outputs) const {
  for (size_t i : context.undelivered) {
    const Buffer from = storage_.At(context.addresses[OwnerOf(graph_.outputs[i])]);
    storage_.Copy(outputs[i], from, output_bytes_[i]);
  }
}

}  // namespace epforge
