#pragma once

#include <vector>

#include "graph/types.h"

namespace epforge {

using Shape = std::vector<int64_t>;
inline constexpr int64_t kUnknownExtent = -1;

// Fails when the count would overflow a size in bytes.
int64_t ElementCount(const Shape& shape);
// The product of the extents from `begin` up to `end`.
int64_t ElementCount(const Shape& shape, size_t begin, size_t end);
bool IsStatic(const Shape& shape);
Shape ContiguousStrides(const Shape& shape);
Shape Broadcast(const Shape& a, const Shape& b);
// Prepends extents of 1.
Shape WithRank(Shape shape, size_t rank);
Shape Permuted(const Shape& entries, const Shape& order);

// A small tensor in host memory: a shape, an index table or a scalar operand.
class HostTensor {
 public:
  // Copies `data`, or holds zeros without it.
  HostTensor(DataType type, Shape shape, const void* data = nullptr);
  static HostTensor Of(DataType type, Shape shape, const std::vector<Number>& elements);
  static HostTensor OfInts(const Shape& elements);

  DataType type() const { return type_->type; }
  const Shape& shape() const { return shape_; }
  int64_t count() const { return count_; }
  const std::vector<uint8_t>& bytes() const { return bytes_; }
  void* data() { return bytes_.data(); }

  Number Get(int64_t index) const;
  // Converts as ONNX's Cast does.
  void Set(int64_t index, Number value);

 private:
  const TypeInfo* type_;
  Shape shape_;
  int64_t count_;
  std::vector<uint8_t> bytes_;
};

}  // namespace epforge
