// Lists of axes, as ONNX gives them.
#pragma once

#include "graph/graph.h"

namespace epforge {

// Past any memory, and low enough that sums of extents do not overflow.
inline constexpr int64_t kMaxExtent = int64_t{1} << 40;

// Counts a negative axis from the end, and fails for one that `rank` does not have.
int64_t NormalizeAxis(int64_t axis, size_t rank);
// Also fails for an axis that is given twice.
Shape NormalizeAxes(Shape axes, size_t rank);
Shape AxesFrom(size_t first, size_t rank);
bool Contains(const Shape& axes, int64_t axis);
// The axes that a list of `count` entries speaks of: those in `listed`, or else the first ones.
Shape ListedAxes(const Graph& graph, ValueId listed, size_t count, size_t rank);
// Whether `operand` has one element, or one for each of `count` indices.
bool IsPerIndex(const Graph& graph, ValueId operand, int64_t count);
// Fails unless `operand` has an element for each channel of `shape`. A vector has one channel.
void CheckPerChannel(const Shape& operand, const Shape& shape);
// Whether a list has a negative entry, or is not known yet.
bool MayBeNegative(const Graph& graph, ValueId list);

}  // namespace epforge
