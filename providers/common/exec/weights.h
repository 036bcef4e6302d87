// Constants in the memory that kernels read.
#pragma once

#include <unordered_map>

#include "exec/storage.h"

namespace epforge {

struct LoadedWeights {
  // For each value. Null unless it is a constant that some kernel reads as it is.
  std::vector<void*> addresses;
  // By the output of each operation whose constants were packed.
  std::unordered_map<ValueId, PackedInputs> packed;
};

// Copies each constant that `graph` reads as it is, that the host has and that has no address yet,
// into one block, and gives it its address there.
Block UploadConstants(const Graph& graph, Storage& storage, const MemoryRules& rules,
                      std::vector<void*>& addresses);

// Holds each of a model's weights once for each form, however many nodes and partitions read it.
class SessionWeights {
 public:
  SessionWeights(Storage& storage, Kernels& kernels) : storage_(storage), kernels_(kernels) {}

  // No run of the session comes before the last call.
  LoadedWeights Load(const Graph& partition);
  // Gives the handle of a packed form that a compiled model holds.
  int64_t Restore(const Graph& graph, const Op& op, ArchiveReader& archive);

 private:
  PackedInputs Pack(const Graph& graph, const Op& op);
  Kernels::Keep Keeper();

  Storage& storage_;
  Kernels& kernels_;
  std::vector<Block> blocks_;
  // Both by `Value::weight`, and the second also by the form.
  std::unordered_map<int, void*> plain_;
  std::unordered_map<std::string, int64_t> packed_;
};

}  // namespace epforge
