#pragma once

#include "kernel_table.h"
#include "kernels/copying.h"
#include "reduced/kept.h"

namespace epforge::cann {

inline constexpr TypeSet kReals{kFloats, DataType::kDouble};
inline constexpr TypeSet kNumbers{kReals, kIntegers};

struct Kernel {
  using Launch = void(Launcher&);
  using Check = void(const Graph&, const Op&, const Chip&);

  // Inlined, so that a reduced build drops the functions that it does not keep.
  [[gnu::always_inline]] Kernel(OpKind kind, TypeSet types, std::vector<const char*> needs,
                                Launch* launch, Check* check = nullptr)
      : kind(kind),
        types(types),
        needs(std::move(needs)),
        launch(IfKept(kind, launch)),
        check(IfKept(kind, check)) {}

  OpKind kind;
  // That `OperandType` may be.
  TypeSet types;
  // The aclnn operators that it may call, besides those that copy and fill. Without one of them it
  // is unsupported.
  std::vector<const char*> needs;
  Launch* launch;
  // Refuses what the types alone do not rule out.
  Check* check;
};

using KernelRegistration = KernelTable<Kernel>;

void CheckKernel(const Graph& graph, const Op& op, const Chip& chip);

}  // namespace epforge::cann
