// What this build keeps. Whatever includes this is compiled again for each `--ops-config`.
#pragma once

#include <array>
#include <string_view>

#include "reduced/parts.h"

namespace epforge {

// Sets of opsets and of types have a bit for each of ONNX's numbers.
struct KeptOperator {
  std::string_view op_type;
  uint64_t opsets;
};

struct TypeLimit {
  std::string_view op_type;
  bool of_output;
  size_t index;
  uint64_t types;
};

#include "epforge_kept.inc"

constexpr uint64_t KeptOpsets(std::string_view op_type) {
  for (const KeptOperator& kept : kKeptOperators) {
    if (kept.op_type == op_type) return kept.opsets;
  }
  return kKeepsAllOperators ? ~uint64_t{0} : 0;
}

// Passes may put the first three into any plan, without asking the backend.
inline constexpr KindSet kAlwaysKept{OpKind::kExpand, OpKind::kReshape, OpKind::kTranspose,
                                     OpKind::kShape, OpKind::kCast};

inline constexpr KindSet kKeptKinds = [] {
  struct Emitted {
    std::string_view op_type;
    OpKind kind;
  };
  const std::initializer_list<Emitted> rows{
#include "epforge_emits.inc"
  };
  KindSet kinds = kKeepsAllOperators ? KindSet::All() : kAlwaysKept;
  for (const Emitted& row : rows) {
    if (KeptOpsets(row.op_type)) kinds = {kinds, row.kind};
  }
  // Passes make these of what is kept.
  if (kinds.Has(OpKind::kLayerNorm)) kinds = {kinds, OpKind::kSumNorm};
  return WithParts({kinds, OpKind::kChain});
}();

// Null for a kind that no kept operator needs. With a constant `kind`, nothing then refers to
// `function`, and the compiler drops it.
template <class Function>
[[gnu::always_inline]] constexpr Function* IfKept(OpKind kind, Function* function) {
  return kKeptKinds.Has(kind) ? function : nullptr;
}

}  // namespace epforge
