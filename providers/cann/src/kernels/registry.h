#pragma once

#include "kernel_table.h"
#include "kernels/copying.h"
#include "reduced/kept.h"

namespace epforge::cann {

inline constexpr TypeSet kDecoderTypes{kFloats, DataType::kBfloat16};
inline constexpr TypeSet kReals{kFloats, DataType::kDouble};
inline constexpr TypeSet kNumbers{kReals, kIntegers};

// For a kernel that prepares constants while its partition is loaded. See `Kernels::Pack`.
struct Packer {
  std::optional<Packing> (*packing)(const Graph&, const Op&, const Chip&);
  int64_t (*pack)(const Graph&, const Op&, Chip&, const Kernels::Keep&);
  // Whether it can hold these contents, which `Check` does not see. Null if it holds any.
  bool (*can_hold)(const Graph&, const Op&) = nullptr;
};

struct Kernel {
  using Launch = void(Launcher&);
  using Check = void(const Graph&, const Op&, const Chip&);

  // Inlined, so that a reduced build drops the functions that it does not keep.
  [[gnu::always_inline]] Kernel(OpKind kind, TypeSet types, std::vector<const char*> needs,
                                Launch* launch, Check* check = nullptr,
                                const Packer* packer = nullptr)
      : kind(kind),
        types(types),
        needs(std::move(needs)),
        launch(IfKept(kind, launch)),
        check(IfKept(kind, check)),
        packer(IfKept(kind, packer)) {}

  OpKind kind;
  // That `OperandType` may be.
  TypeSet types;
  // The aclnn operators that it may call, besides those that copy and fill. Without one of them it
  // is unsupported.
  std::vector<const char*> needs;
  Launch* launch;
  // Refuses what the types alone do not rule out.
  Check* check;
  const Packer* packer;
};

using KernelRegistration = KernelTable<Kernel>;

void CheckKernel(const Graph& graph, const Op& op, const Chip& chip);
Program Describe(const Operation& operation, Chip& chip, const Occasion& occasion);
// For a kernel's `check`.
void RequireFusedKernels(const Chip& chip);
// Whether both the installed CANN and this build's headers have aclnn<name>.
bool HasOperator(const char* name);

// Null if its kernel has none.
const Packer* PackerOf(const Op& op);
// Replaces each operation whose constants its kernel cannot hold with its parts.
void DecomposeUnpackable(Graph& graph);

}  // namespace epforge::cann
