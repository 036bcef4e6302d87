#pragma once

#include "import/builder.h"
#include "reduced/kept.h"

namespace epforge {

inline constexpr TypeSet kAllFloats{kFloats, DataType::kBfloat16};

struct Importer {
  using Import = void(Builder&);

  // `others` are the further kinds that the operator may end up as: those that `import` emits,
  // their parts, and the fused forms of the patterns that it completes. The parts that
  // reduced/parts.h lists go without saying.
  constexpr Importer(const char* name, OpKind kind, Import* import, KindSet others = {})
      : name(name),
        kind(kind),
        kinds(WithParts({kind, others})),
        import(KeptOpsets(name) ? import : nullptr) {
    if (KeptOpsets(name) && !kKeptKinds.Includes(kinds)) {
      Fail("reduced/emits.cmake did not find all the kinds of ", name);
    }
  }

  // For an operator that takes fewer types than its main kind does.
  constexpr Importer For(TypeSet own) const {
    Importer limited = *this;
    limited.types = own;
    return limited;
  }

  constexpr Importer WithNibbles() const {
    Importer extended = *this;
    extended.takes_nibbles = true;
    return extended;
  }

  // The operator's. In another domain than ONNX's own, it is `domain:Operator`.
  const char* name;
  // The kind that does the operator's main work, and so decides its types.
  OpKind kind;
  KindSet kinds;
  // Null in a build that leaves the operator out.
  Import* import;
  // Those that the page of operators may show.
  TypeSet types = kImportedTypes;
  // Whether its inputs may also be of the 4-bit types.
  bool takes_nibbles = false;
};

// Each operator family's file holds one of these. Its array is constexpr, or else a reduced build
// would choose at run time and keep every importer. It is named `kImporters`, by which a reduced
// build finds the kinds that each operator needs.
struct ImporterRegistration {
  template <size_t kCount>
  explicit ImporterRegistration(const Importer (&importers)[kCount]) {
    for (const Importer& importer : importers) Add(importer);
  }
  static void Add(const Importer& importer);
};

}  // namespace epforge
