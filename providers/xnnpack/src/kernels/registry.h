#pragma once

#include "kernel_table.h"
#include "lowering.h"
#include "reduced/kept.h"

namespace epforge::xnnpack {

// What arithmetic is implemented for, and what can be converted and compared.
inline constexpr TypeSet kNumbers{DataType::kFloat, kIndices, kBytes};
inline constexpr TypeSet kValues{kNumbers, DataType::kBool};

struct Kernel {
  using Lower = void(Lowering&);
  using Check = void(const Graph&, const Op&);

  // Inlined, so that a reduced build drops the functions that it does not keep.
  [[gnu::always_inline]] Kernel(OpKind kind, TypeSet types, Lower* lower, Check* check = nullptr)
      : kind(kind), types(types), lower(IfKept(kind, lower)), check(IfKept(kind, check)) {}

  OpKind kind;
  // That `OperandType` may be.
  TypeSet types;
  Lower* lower;
  // Throws a `Refusal`. Shapes may be unknown.
  Check* check;
};

using KernelRegistration = KernelTable<Kernel, &Kernel::lower>;

// Calls `body` with a zero of the C++ type that holds one of `kValues`.
template <class Body>
void WithType(DataType type, const Body& body) {
  switch (type) {
    case DataType::kFloat:
      return body(float{});
    case DataType::kInt32:
      return body(int32_t{});
    case DataType::kInt64:
      return body(int64_t{});
    case DataType::kInt8:
      return body(int8_t{});
    case DataType::kUint8:
    case DataType::kBool:
      return body(uint8_t{});
    default:
      Fail("no kernel computes in the type ", Name(type));
  }
}

// The same for a type of the same size, which is enough to move elements.
template <class Body>
void WithSize(DataType type, const Body& body) {
  switch (SizeOf(type)) {
    case 1:
      return body(uint8_t{});
    case 2:
      return body(uint16_t{});
    case 4:
      return body(uint32_t{});
    case 8:
      return body(uint64_t{});
    default:
      Fail("no kernel moves elements of the type ", Name(type));
  }
}

}  // namespace epforge::xnnpack
