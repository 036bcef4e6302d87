// The types of tensors' elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>

namespace epforge {

// The numbers are ONNX's. A model's value may hold any other of them, and its readers are refused.
enum class DataType : int {
  kUndefined = 0,
  kFloat = 1,
  kUint8 = 2,
  kInt8 = 3,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kDouble = 11,
  kBfloat16 = 16,
  kUint4 = 21,
  kInt4 = 22,
};

enum class Encoding { kFloat, kSigned, kUnsigned, kBool };

struct TypeInfo {
  DataType type;
  const char* name;
  int bits;
  Encoding encoding;
  // Of a floating-point type.
  int exponent_bits = 0;
};

inline constexpr TypeInfo kTypeTable[] = {
    {DataType::kFloat, "float", 32, Encoding::kFloat, 8},
    {DataType::kFloat16, "float16", 16, Encoding::kFloat, 5},
    {DataType::kDouble, "double", 64, Encoding::kFloat, 11},
    {DataType::kInt8, "int8", 8, Encoding::kSigned},
    {DataType::kUint8, "uint8", 8, Encoding::kUnsigned},
    {DataType::kInt16, "int16", 16, Encoding::kSigned},
    {DataType::kInt32, "int32", 32, Encoding::kSigned},
    {DataType::kInt64, "int64", 64, Encoding::kSigned},
    {DataType::kBool, "bool", 8, Encoding::kBool},
    {DataType::kBfloat16, "bfloat16", 16, Encoding::kFloat, 8},
    // Two share a byte, and the first has its low half.
    {DataType::kInt4, "int4", 4, Encoding::kSigned},
    {DataType::kUint4, "uint4", 4, Encoding::kUnsigned},
};

class TypeSet {
 public:
  constexpr TypeSet() = default;
  constexpr TypeSet(DataType type) : bits_(Bit(type)) {}
  constexpr TypeSet(std::initializer_list<TypeSet> sets) {
    for (TypeSet set : sets) bits_ |= set.bits_;
  }
  constexpr bool Has(DataType type) const { return (bits_ & Bit(type)) != 0; }
  constexpr bool IsEmpty() const { return bits_ == 0; }

 private:
  static constexpr uint64_t Bit(DataType type) {
    return static_cast<unsigned>(type) < 64 ? uint64_t{1} << static_cast<int>(type) : 0;
  }
  uint64_t bits_ = 0;
};

inline constexpr TypeSet kFloats{DataType::kFloat, DataType::kFloat16};
inline constexpr TypeSet kIndices{DataType::kInt32, DataType::kInt64};
inline constexpr TypeSet kBytes{DataType::kInt8, DataType::kUint8};
inline constexpr TypeSet kIntegers{kIndices, kBytes, DataType::kInt16};
inline constexpr TypeSet kAllTypes{kFloats, kIntegers, DataType::kDouble, DataType::kBool};
// Those that the importers take from a model.
inline constexpr TypeSet kImportedTypes{kAllTypes, DataType::kBfloat16};
// A few of ORT's operators also take these.
inline constexpr TypeSet kNibbles{DataType::kInt4, DataType::kUint4};
// A backend that can cast these to float and back gets the operations that it lacks in float.
inline constexpr TypeSet kNarrowFloats{DataType::kFloat16, DataType::kBfloat16};

// For messages, so it also names the types that the table lacks.
const char* Name(DataType type);

// These fail for a type that the table lacks.
const TypeInfo& InfoOf(DataType type);
size_t BytesOf(DataType type, int64_t count);
// Also fails for a type that is narrower than a byte.
size_t SizeOf(DataType type);

// Holds every int64 and every double exactly, on x86_64 and on aarch64.
using Number = long double;

// Infinite for a floating-point type.
Number Lowest(DataType type);
Number Highest(DataType type);

}  // namespace epforge
