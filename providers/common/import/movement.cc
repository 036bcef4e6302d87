// Operators that rearrange, join or repeat elements.

#include <algorithm>

#include "import/registry.h"

namespace epforge {
namespace {

void ImportTranspose(Builder& b) {
  const ValueId x = b.Input(0);
  b.SetOutput(b.Emit(b.kind(), {x}, [x, given = b.node().Ints("perm")](const Graph& graph, Op& op) {
    const Shape& input = graph.ShapeOf(x);
    Shape order = NormalizeAxes(given, input.size());
    if (given.empty()) {
      order = AxesFrom(0, input.size());
      std::reverse(order.begin(), order.end());
    }
    if (order.size() != input.size()) Fail("perm ", given, " does not fit the shape ", input);
    Shape output;
    for (int64_t axis : order) output.push_back(input[axis]);
    op.attributes = Axes{order};
    return output;
  }));
}

void ImportConcat(Builder& b) {
  const auto resolve = [given = b.node().Int("axis", 1)](const Graph& graph, Op& op) {
    const auto filled = std::find_if(op.inputs.begin(), op.inputs.end(),
                                     [&](ValueId id) { return graph.CountOf(id) > 0; });
    const Shape& pattern = graph.ShapeOf(filled == op.inputs.end() ? op.inputs[0] : *filled);
    const size_t axis = NormalizeAxis(given, pattern.size());
    Shape output = pattern;
    output[axis] = 0;
    for (ValueId id : op.inputs) {
      const Shape& part = graph.ShapeOf(id);
      Shape expected = pattern;
      if (part.size() == pattern.size()) {
        // ORT does not look at the other extents of a part that adds nothing.
        if (part[axis] == 0) continue;
        expected[axis] = part[axis];
      }
      if (part != expected) Fail("the shapes ", pattern, " and ", part, " cannot be joined");
      output[axis] += part[axis];
    }
    op.attributes = Axis{axis};
    return output;
  };
  std::vector<ValueId> parts{b.Input(0)};
  for (size_t i = 1; i < b.node().inputs.size(); ++i) parts.push_back(b.Input(i));
  b.SetOutput(b.Emit(b.kind(), parts, resolve));
}

void ImportGather(Builder& b) {
  b.SetOutput(b.Take(b.Input(0), b.node().Int("axis", 0), b.Input(1)));
}

void ImportExpand(Builder& b) {
  const ValueId x = b.Input(0);
  b.SetOutput(b.Expand(x, [x, target = b.Parameter(1)](const Graph& graph) {
    return Broadcast(graph.ShapeOf(x), graph.IntsOf(target));
  }));
}

void ImportConstantOfShape(Builder& b) {
  const NodeAttribute* given = b.node().Find("value");
  if (given && !given->tensor) Refuse("its value is not a supported scalar");
  const ValueId value = given ? b.Scalar(given->tensor->type(), given->tensor->Get(0))
                              : b.Scalar(DataType::kFloat, 0);
  const ValueId target = b.Parameter(0);
  b.SetOutput(b.Expand(value, [target](const Graph& graph) { return graph.IntsOf(target); }));
}

// Puts a new axis in front of each axis, broadcasts along it, and joins the pairs.
void ImportTile(Builder& b) {
  const ValueId x = b.Input(0);
  const ValueId repeats = b.Parameter(1);
  const auto paired = [x, repeats](const Graph& graph, bool repeated) {
    const Shape& input = graph.ShapeOf(x);
    const Shape counts = graph.IntsOf(repeats);
    if (counts.size() != input.size()) Fail("repeats ", counts, " do not fit the shape ", input);
    Shape shape;
    for (size_t axis = 0; axis < input.size(); ++axis) {
      shape.insert(shape.end(), {repeated ? counts[axis] : 1, input[axis]});
    }
    return shape;
  };
  const ValueId single = b.Reshape(x, [paired](const Graph& g) { return paired(g, false); });
  const ValueId copies = b.Expand(single, [paired](const Graph& g) { return paired(g, true); });
  b.SetOutput(b.Reshape(copies, [copies](const Graph& graph) {
    const Shape& pairs = graph.ShapeOf(copies);
    Shape shape;
    for (size_t i = 0; i < pairs.size(); i += 2) shape.push_back(ElementCount(pairs, i, i + 2));
    return shape;
  }));
}

constexpr Importer kImporters[] = {
    {"Concat", OpKind::kConcat, ImportConcat},
    {"ConstantOfShape", OpKind::kExpand, ImportConstantOfShape},
    {"Expand", OpKind::kExpand, ImportExpand},
    {"Gather", OpKind::kGather, ImportGather},
    {"Tile", OpKind::kExpand, ImportTile},
    {"Transpose", OpKind::kTranspose, ImportTranspose},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
