#include "ops/axes.h"

#include <algorithm>

#include "graph/error.h"

namespace epforge {

int64_t NormalizeAxis(int64_t axis, size_t rank) {
  const int64_t count = rank;
  if (axis < -count || axis >= count) Fail("axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + count : axis;
}

Shape NormalizeAxes(Shape axes, size_t rank) {
  std::vector<bool> seen(rank);
  for (int64_t& axis : axes) {
    axis = NormalizeAxis(axis, rank);
    if (seen[axis]) Fail("axis ", axis, " is given twice");
    seen[axis] = true;
  }
  return axes;
}

Shape AxesFrom(size_t first, size_t rank) {
  Shape axes;
  for (size_t axis = first; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

bool Contains(const Shape& axes, int64_t axis) {
  return std::find(axes.begin(), axes.end(), axis) != axes.end();
}

Shape ListedAxes(const Graph& graph, ValueId listed, size_t count, size_t rank) {
  Shape axes = listed == kNoValue ? AxesFrom(0, count) : graph.IntsOf(listed);
  if (axes.size() != count) Fail("axes ", axes, " should have ", count, " entries");
  return NormalizeAxes(axes, rank);
}

bool IsPerIndex(const Graph& graph, ValueId operand, int64_t count) {
  return graph.CountOf(operand) == 1 || graph.ShapeOf(operand) == Shape{count};
}

void CheckPerChannel(const Shape& operand, const Shape& shape) {
  if (shape.empty() || operand != Shape{shape.size() > 1 ? shape[1] : 1}) {
    Fail("the shape ", operand, " does not fit the channels of ", shape);
  }
}

bool MayBeNegative(const Graph& graph, ValueId list) {
  if (list == kNoValue) return false;
  if (!graph.values[list].host) return true;
  const Shape entries = graph.IntsOf(list);
  return std::any_of(entries.begin(), entries.end(), [](int64_t entry) { return entry < 0; });
}

}  // namespace epforge
