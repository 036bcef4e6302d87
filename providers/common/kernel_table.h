// A provider's kernels, by kind of operation.
#pragma once

#include <map>

#include "ops/definition.h"

namespace epforge {

// Each family's file holds one of these, which registers its kernels. A `Kernel` has a `kind`, the
// `types` that `OperandType` may be, and a `kEntry` unless the build leaves it out.
template <class Kernel, auto kEntry = &Kernel::launch>
class KernelTable {
 public:
  KernelTable(std::initializer_list<Kernel> kernels) {
    for (const Kernel& kernel : kernels) {
      if (kernel.*kEntry) All().emplace(kernel.kind, kernel);
    }
  }

  static std::map<OpKind, Kernel>& All() {
    static std::map<OpKind, Kernel> kernels;
    return kernels;
  }

  static const Kernel* Find(OpKind kind) {
    const auto found = All().find(kind);
    return found == All().end() ? nullptr : &found->second;
  }

  static TypeSet TypesOf(OpKind kind) { return Find(kind) ? Find(kind)->types : TypeSet(); }

  static const Kernel& Of(OpKind kind) {
    const Kernel* kernel = Find(kind);
    if (!kernel) Refuse(Cause::kOperator, "the provider has no kernel for it");
    return *kernel;
  }

  // Also refuses an operation that has no kernel for its type.
  static const Kernel& Require(const Graph& graph, const Op& op) {
    const Kernel& kernel = Of(op.kind);
    const DataType type = OperandType(graph, op);
    if (!kernel.types.Has(type)) Refuse(Cause::kType, "it is not supported for ", Name(type));
    return kernel;
  }
};

// Refuses an operation with an operand or result that is known to have a higher rank.
inline void CheckRank(const Graph& graph, const Op& op, size_t limit, const char* taker) {
  std::vector<ValueId> ids = op.Outputs();
  ids.insert(ids.end(), op.inputs.begin(), op.inputs.end());
  for (ValueId id : ids) {
    const size_t rank = graph.RankOf(id).value_or(0);
    if (rank > limit) {
      Refuse(Cause::kShape, "a tensor has ", rank, " axes, and ", taker, " takes ", limit, " here");
    }
  }
}

}  // namespace epforge
