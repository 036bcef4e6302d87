// Where each of a plan's values lies in a run.
#pragma once

#include <unordered_map>

#include "backend.h"
#include "bytes.h"
#include "passes/memory.h"

namespace epforge::xnnpack {

// The constants that a partition reads, and that are no layer's.
using Constants = std::unordered_map<ValueId, std::shared_ptr<const Bytes>>;

// XNNPACK reads past the end of a tensor, so what it may read is never left in a caller's memory.
class Placement {
 public:
  // `graph` and `constants` must outlive it.
  Placement(const Graph& graph, const Constants& constants);

  size_t arena_bytes() const { return layout_.arena_bytes; }

  // Copies the inputs that need it into the arena, and gives every value's address.
  std::vector<void*> Enter(char* arena, const std::vector<Buffer>& inputs,
                           const std::vector<Buffer>& outputs) const;
  // Copies the outputs that were not written in place.
  void Leave(const std::vector<void*>& addresses, const std::vector<Buffer>& outputs) const;

 private:
  void PlaceInArena(ValueId id);
  void PlaceConstant(ValueId id, const Constants& constants);
  void Copy(void* to, const void* from, ValueId id) const;

  const Graph& graph_;
  MemoryLayout layout_;
  // Results of shape arithmetic, and constants that passes have added.
  std::vector<Bytes> own_constants_;
  std::vector<void*> fixed_;
  // The numbers of the inputs and outputs that are used where the caller has them.
  std::vector<size_t> read_in_place_;
  std::vector<size_t> written_in_place_;
};

}  // namespace epforge::xnnpack
