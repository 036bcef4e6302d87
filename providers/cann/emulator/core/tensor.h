// Strided tensors, their element types, and copying between them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "acl/acl.h"

namespace cann_emulator {

using Shape = std::vector<int64_t>;

// A set of element types.
using Types = uint32_t;

constexpr Types Only(aclDataType type) { return Types{1} << type; }

constexpr Types kFloats = Only(ACL_FLOAT) | Only(ACL_FLOAT16);
constexpr Types kHalves = Only(ACL_FLOAT16) | Only(ACL_BF16);
constexpr Types kReals = kFloats | Only(ACL_DOUBLE);
constexpr Types kIndices = Only(ACL_INT32) | Only(ACL_INT64);
constexpr Types kNumbers = kReals | kIndices | Only(ACL_INT8) | Only(ACL_UINT8) | Only(ACL_INT16);
constexpr Types kAllTypes = kNumbers | Only(ACL_BOOL);

constexpr bool IsReal(aclDataType type) { return (Only(type) & (kReals | Only(ACL_BF16))) != 0; }

// 0 for int4, and for what is not a type.
size_t ElementSize(aclDataType type);
const char* TypeName(aclDataType type);

int64_t Product(const Shape& shape, size_t begin = 0, size_t end = SIZE_MAX);
Shape DenseStrides(const Shape& shape);
std::string Show(const Shape& shape);

// Where the elements lie. While an operator is planned `data` is null, and `slot` says which of
// its operands this is.
struct Tensor {
  aclDataType type = ACL_DT_UNDEFINED;
  aclFormat format = ACL_FORMAT_ND;
  Shape shape;
  Shape strides;
  std::byte* data = nullptr;
  size_t slot = 0;

  int64_t rank() const { return static_cast<int64_t>(shape.size()); }
  int64_t size() const { return Product(shape); }
  // How many elements there are from the first to the last, gaps included.
  int64_t Span() const;
  bool IsDense() const;

  Tensor BroadcastTo(const Shape& target) const;
  Tensor Permuted(const Shape& axes) const;
  Tensor Slice(size_t axis, int64_t begin, int64_t length) const;
};

Tensor DenseTensor(void* data, aclDataType type, const Shape& shape);

// Converts as C++ does, but NaN becomes the integer 0. The shapes are equal.
void Copy(const Tensor& from, const Tensor& to);

// The elements in row-major order. T is float, double or int64_t.
template <typename T>
std::vector<T> Read(const Tensor& tensor);
template <typename T>
void Write(const std::vector<T>& values, const Tensor& tensor);
// Leaves the values as they would be after being stored as `type`.
template <typename T>
void RoundTo(aclDataType type, std::vector<T>& values);

}  // namespace cann_emulator
