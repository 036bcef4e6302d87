// Steps for decompositions that run in a plan, where every shape is known.
#pragma once

#include "ops/emitter.h"

namespace epforge {

// A copy, as emitting moves the graph's values.
Shape ExtentsOf(const Emitter& e, ValueId value);
Shape Joined(Shape first, const Shape& second);
// The entries from `begin` up to `end`.
Shape Between(const Shape& list, size_t begin, size_t end = SIZE_MAX);

ValueId Viewed(Emitter& e, ValueId value, Shape shape);
ValueId Expanded(Emitter& e, ValueId value, Shape shape);
ValueId Transposed(Emitter& e, ValueId value, const Shape& order);
// `count` elements along `axis`, from `start` on.
ValueId Sliced(Emitter& e, ValueId value, size_t axis, int64_t start, int64_t count);
// With zeros before and after, along `axis`.
ValueId Padded(Emitter& e, ValueId value, size_t axis, int64_t before, int64_t after);
ValueId Gathered(Emitter& e, ValueId value, size_t axis, ValueId indices);

// An int64 constant of `shape`. Each element is the sum of its coordinates times `strides`.
ValueId Offsets(Emitter& e, const Shape& shape, const Shape& strides, int64_t first = 0);
// Each of `indices` times `stride`, with negative ones counted from `extent`. The run fails for
// one that is out of range.
ValueId CheckedOffsets(Emitter& e, ValueId indices, int64_t extent, int64_t stride);

}  // namespace epforge
