#include "exec/placement.h"

#include <algorithm>
#include <utility>

#include "ops/definition.h"

namespace epforge {

Placement::Placement(Session& session, const Graph& graph, const Variability& variability,
                     const std::vector<void*>& weights, size_t spare_bytes)
    : session_(session),
      storage_(*session.storage),
      graph_(graph),
      variability_(variability),
      layout_(PlanMemory(graph, session.rules)),
      spare_bytes_(session.rules.Footprint(spare_bytes)),
      may_be_captured_(session.capture && !variability.Varies()),
      constants_(weights),
      own_constants_(UploadConstants(graph, storage_, session.rules, constants_)) {
  std::vector<int> uses(graph.values.size());
  std::vector<bool> computed(graph.values.size());
  std::vector<bool> needs_tail(graph.values.size());
  // For a past and for its present, the present.
  std::vector<ValueId> present(graph.values.size(), kNoValue);
  for (const Op& op : graph.ops) {
    if (Is(op, kAliases)) continue;
    const auto use = [&](ValueId id) {
      ++uses[OwnerOf(id)];
      if (session.kernels->ReadsPastEnd(graph, op, id)) needs_tail[OwnerOf(id)] = true;
    };
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      if (!op.packed.Has(i)) use(op.inputs[i]);
    }
    for (size_t i = 0; i < op.OutputCount(); ++i) {
      use(op.Output(i));
      computed[op.Output(i)] = true;
    }
    if (op.kind != OpKind::kAppend) continue;
    appends_.push_back(&op);
    present[OwnerOf(op.inputs[0])] = present[op.output] = op.output;
  }
  // A capture holds addresses, and the caller's change from run to run. A cache's seldom do.
  const auto port = [&](size_t index, ValueId id) {
    const bool may_stay = !may_be_captured_ || present[id] != kNoValue;
    return Port{index, id, graph.BytesOf(id), may_stay && !needs_tail[id]};
  };
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const ValueId id = OwnerOf(graph.outputs[i]);
    if (computed[id]) outputs_.push_back(port(i, id));
    computed[id] = false;
    ++uses[id];
  }
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const ValueId id = graph.inputs[i];
    if (uses[id] == 0 || constants_[id]) continue;
    Port& input = inputs_.emplace_back(port(i, id));
    for (const Port& output : outputs_) {
      if (output.id == present[id] && uses[id] == 1) input.successor = output.index;
    }
  }
}

bool Placement::IsUsable(const Port& port, Buffer buffer) const {
  return port.may_be_in_place && buffer.on_device == storage_.IsOnDevice() &&
         reinterpret_cast<uintptr_t>(buffer.data) % session_.rules.caller_alignment == 0;
}

// IOBinding lets a caller bind one tensor as an input and as an output.
bool Placement::OverlapsOutput(const Context& context, const Port& input,
                               const std::vector<Buffer>& outputs) const {
  const auto begin = reinterpret_cast<uintptr_t>(context.inputs[input.index].data);
  const size_t bytes = context.input_bytes[input.index];
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto other = reinterpret_cast<uintptr_t>(outputs[i].data);
    if (i == input.successor && other == begin && context.output_bytes[i] == bytes) continue;
    if (begin < other + context.output_bytes[i] && other < begin + bytes) return true;
  }
  return false;
}

char* Placement::Enter(Context& context, const Variation& variation,
                       const std::vector<Buffer>& inputs,
                       const std::vector<Buffer>& outputs) const {
  context.inputs = inputs;
  for (const auto& argument : variation.arguments) {
    context.inputs.push_back({const_cast<uint8_t*>(argument->bytes().data())});
  }
  const auto bytes_of = [&](ValueId id) {
    return variability_.StretchOf(id).BytesOf(graph_.values[id], variation.lengths);
  };
  context.input_bytes.resize(context.inputs.size());
  for (const Port& port : inputs_) context.input_bytes[port.index] = bytes_of(port.id);
  context.output_bytes.clear();
  for (ValueId id : graph_.outputs) context.output_bytes.push_back(bytes_of(id));

  std::vector<void*>& addresses = context.addresses;
  addresses = constants_;
  size_t end = layout_.arena_bytes + spare_bytes_;
  const auto place = [&](const Port& port, Buffer buffer, bool in_place) {
    addresses[port.id] = in_place ? buffer.data : nullptr;
    if (!addresses[port.id]) end += session_.rules.Footprint(port.capacity);
  };
  for (const Port& port : inputs_) {
    const Buffer buffer = context.inputs[port.index];
    place(port, buffer, IsUsable(port, buffer) && !OverlapsOutput(context, port, outputs));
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
      next += session_.rules.Footprint(port.capacity);
    }
  }
  return arena + layout_.arena_bytes;
}

bool Placement::HasSameCaches(const Context& context, std::vector<void*>& last) const {
  last.resize(appends_.size());
  bool are_same = true;
  for (size_t i = 0; i < appends_.size(); ++i) {
    void* const present = context.addresses[appends_[i]->output];
    are_same &= std::exchange(last[i], present) == present &&
                context.addresses[OwnerOf(appends_[i]->inputs[0])] == present;
  }
  return are_same;
}

bool Placement::Queue(Context& context, Buffer to, Buffer from, size_t bytes) const {
  if (bytes == 0 || to.data == from.data) return true;
  if (to.on_device != from.on_device) return context.stream().QueueTransfer(to, from, bytes);
  return to.on_device && context.stream().QueueCopy(to.data, from.data, bytes);
}

void Placement::Feed(Context& context) const {
  for (const Port& port : inputs_) {
    const Buffer to = storage_.At(context.addresses[port.id]);
    const Buffer from = context.inputs[port.index];
    const size_t bytes = context.input_bytes[port.index];
    if (!Queue(context, to, from, bytes)) storage_.Copy(to, from, bytes);
  }
}

void Placement::QueueDelivery(Context& context, const std::vector<Buffer>& outputs) const {
  context.undelivered.clear();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Buffer from = storage_.At(context.addresses[OwnerOf(graph_.outputs[i])]);
    if (!Queue(context, outputs[i], from, context.output_bytes[i]))
      context.undelivered.push_back(i);
  }
}

void Placement::Deliver(Context& context, const std::vector<Buffer>& outputs) const {
  for (size_t i : context.undelivered) {
    const Buffer from = storage_.At(context.addresses[OwnerOf(graph_.outputs[i])]);
    storage_.Copy(outputs[i], from, context.output_bytes[i]);
  }
}

}  // namespace epforge
