#pragma once

#include <memory>

#include "graph/op.h"

namespace epforge {

inline constexpr int kNoWeight = -1;
// The host keeps the content of a constant up to this size, for use while planning.
inline constexpr int64_t kMaxHostElements = 1024;

struct Value {
  DataType type = DataType::kUndefined;
  // Before a plan the rank may be unknown, and any extent `kUnknownExtent`.
  std::optional<Shape> shape;
  // The same in every run of a partition, or of a plan.
  bool constant = false;
  // The content, where the host knows it: small constants, and results of shape arithmetic.
  std::shared_ptr<const HostTensor> host;
  // A constant's content, whatever its size. It is valid only while the partition is loaded.
  const void* initializer = nullptr;
  // For a constant of the model, the number that it has in every partition of the session. With it
  // a backend can hold one copy for them all.
  int weight = kNoWeight;
  // Whether several nodes read that constant, in this partition or in others.
  bool has_several_readers = false;
};

struct Graph {
  std::vector<Value> values;
  // In an order in which they can run.
  std::vector<Op> ops;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;

  ValueId AddValue(Value value);
  ValueId AddValue(DataType type, std::optional<Shape> shape);
  ValueId AddConstant(HostTensor tensor);

  DataType TypeOf(ValueId id) const { return values[id].type; }
  const Shape& ShapeOf(ValueId id) const { return values[id].shape.value(); }
  std::optional<size_t> RankOf(ValueId id) const;
  int64_t CountOf(ValueId id) const { return ElementCount(ShapeOf(id)); }
  size_t BytesOf(ValueId id) const { return epforge::BytesOf(TypeOf(id), CountOf(id)); }

  // Null unless the host knows the content, or has it while the partition is loaded.
  const void* ContentOf(ValueId id) const;
  const HostTensor& HostOf(ValueId id) const;
  // A parameter's elements, or none for `kNoValue`.
  Shape IntsOf(ValueId id) const;
  // The element of a value that has just one, where the host knows it.
  std::optional<Number> ScalarOf(ValueId id) const;
};

}  // namespace epforge
