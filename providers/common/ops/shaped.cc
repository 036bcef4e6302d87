#include "ops/shaped.h"

#include <algorithm>

#include "graph/view.h"

namespace epforge {

Shape ExtentsOf(const Emitter& e, ValueId value) { return e.graph().ShapeOf(value); }

Shape Joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Shape Between(const Shape& list, size_t begin, size_t end) {
  return Shape(list.begin() + begin, list.begin() + std::min(end, list.size()));
}

ValueId Viewed(Emitter& e, ValueId value, Shape shape) {
  if (shape == e.graph().ShapeOf(value)) return value;
  if (ElementCount(shape) != e.graph().CountOf(value)) {
    Fail("the shape ", e.graph().ShapeOf(value), " cannot become ", shape);
  }
  return e.EmitShaped(std::move(shape), OpKind::kReshape, {value});
}

ValueId Expanded(Emitter& e, ValueId value, Shape shape) {
  if (shape == e.graph().ShapeOf(value)) return value;
  return e.EmitShaped(std::move(shape), OpKind::kExpand, {value});
}

ValueId Transposed(Emitter& e, ValueId value, const Shape& order) {
  if (std::is_sorted(order.begin(), order.end())) return value;
  return e.Emit(OpKind::kTranspose, {value}, Axes{order});
}

ValueId Sliced(Emitter& e, ValueId value, size_t axis, int64_t start, int64_t count) {
  Shape shape = ExtentsOf(e, value);
  if (count == shape[axis]) return value;
  SliceRange range{Shape(shape.size(), 0), Shape(shape.size(), 1)};
  range.starts[axis] = start;
  shape[axis] = count;
  return e.EmitShaped(std::move(shape), OpKind::kSlice, {value}, std::move(range));
}

ValueId Padded(Emitter& e, ValueId value, size_t axis, int64_t before, int64_t after) {
  Shape shape = ExtentsOf(e, value);
  Padding padding{Shape(shape.size(), 0), Shape(shape.size(), 0)};
  padding.begin[axis] = before;
  padding.end[axis] = after;
  shape[axis] += before + after;
  if (e.graph().CountOf(value) == 0) return Expanded(e, e.Like(value, 0), std::move(shape));
  return e.EmitShaped(std::move(shape), OpKind::kPad, {value}, std::move(padding));
}

ValueId Gathered(Emitter& e, ValueId value, size_t axis, ValueId indices) {
  return e.Emit(OpKind::kGather, {value, indices}, Axis{static_cast<int64_t>(axis)});
}

ValueId Offsets(Emitter& e, const Shape& shape, const Shape& strides, int64_t first) {
  HostTensor table(DataType::kInt64, shape);
  const View view{shape, strides, first};
  auto* entries = static_cast<int64_t*>(table.data());
  for (int64_t i = 0; i < table.count(); ++i) entries[i] = view.Locate(i);
  return e.Constant(std::move(table));
}

ValueId CheckedOffsets(Emitter& e, ValueId indices, int64_t extent, int64_t stride) {
  if (extent == 0 && e.graph().CountOf(indices) > 0) Fail("it has indices into an empty axis");
  return Gathered(e, Offsets(e, {extent}, {stride}), 0, indices);
}

}  // namespace epforge
