// Where each of a plan's values lies in a run.
#pragma once

#include "exec/session.h"
#include "exec/variation.h"
#include "passes/memory.h"

namespace epforge {

// The arena holds the activations, then some spare bytes, then the inputs and outputs that cannot
// be used where the caller has them.
class Placement {
 public:
  // `weights` are the addresses of the partition's constants. The plan's own are uploaded here.
  // The first three outlive it.
  Placement(Session& session, const Graph& graph, const Variability& variability,
            const std::vector<void*>& weights, size_t spare_bytes);

  // The value whose memory `id` uses: itself, unless it is a view.
  ValueId OwnerOf(ValueId id) const { return layout_.owner[id]; }
  // A capture cannot follow shapes that vary.
  bool MayBeCaptured() const { return may_be_captured_; }

  // Gives each owner its address in `context.addresses`, and returns the spare bytes.
  char* Enter(Context& context, const Variation& variation, const std::vector<Buffer>& inputs,
              const std::vector<Buffer>& outputs) const;
  // Whether this run extends each cache in place, and at the address in `last`. It updates those.
  bool HasSameCaches(const Context& context, std::vector<void*>& last) const;
  // Copies the inputs that are not used in place.
  void Feed(Context& context) const;
  // Queues the copies of the outputs that were not written in place, where the stream can. Then a
  // run waits for the device only once.
  void QueueDelivery(Context& context, const std::vector<Buffer>& outputs) const;
  // Copies the others, once the stream has run.
  void Deliver(Context& context, const std::vector<Buffer>& outputs) const;

 private:
  static constexpr size_t kNoOutput = SIZE_MAX;

  // One of the plan's inputs or outputs, whose value needs a place.
  struct Port {
    size_t index;
    ValueId id;
    // For the longest run.
    size_t capacity;
    bool may_be_in_place;
    // For a cache that only its Append reads, the output that may have the same address.
    size_t successor = kNoOutput;
  };

  bool IsUsable(const Port& port, Buffer buffer) const;
  bool OverlapsOutput(const Context& context, const Port& input,
                      const std::vector<Buffer>& outputs) const;
  bool Queue(Context& context, Buffer to, Buffer from, size_t bytes) const;

  Session& session_;
  Storage& storage_;
  const Graph& graph_;
  const Variability& variability_;
  const MemoryLayout layout_;
  const size_t spare_bytes_;
  bool may_be_captured_;
  std::vector<void*> constants_;
  Block own_constants_;
  std::vector<Port> inputs_;
  // Only the first of several outputs that are one value is here.
  std::vector<Port> outputs_;
  std::vector<const Op*> appends_;
};

}  // namespace epforge
