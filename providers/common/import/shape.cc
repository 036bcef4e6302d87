// Operators that read or change shapes, and move no data.

#include <algorithm>
#include <cmath>

#include "import/registry.h"

namespace epforge {
namespace {

void ImportIdentity(Builder& b) { b.SetOutput(b.Input(0)); }

void ImportDropout(Builder& b) {
  if (b.node().HasInput(2) && b.graph().ScalarOf(b.Input(2)) != 0) {
    Refuse("it may be in training mode");
  }
  const ValueId x = b.Input(0);
  b.SetOutput(x);
  // Older opsets do not say what the mask holds during inference.
  if (b.node().HasOutput(1) && b.node().version >= 12) {
    const auto shape = [x](const Graph& graph) { return graph.ShapeOf(x); };
    b.SetOutput(b.Expand(b.Scalar(DataType::kBool, 1), shape), 1);
  }
}

Shape WithoutZeros(Shape shape) {
  shape.erase(std::remove(shape.begin(), shape.end(), 0), shape.end());
  return shape;
}

void ImportReshape(Builder& b) {
  const ValueId x = b.Input(0);
  const ValueId target = b.Parameter(1);
  const bool zero_is_zero = b.node().Int("allowzero", 0);
  b.SetOutput(b.Reshape(x, [=](const Graph& graph) {
    const Shape& input = graph.ShapeOf(x);
    Shape shape = graph.IntsOf(target);
    for (size_t axis = 0; axis < shape.size() && !zero_is_zero; ++axis) {
      if (shape[axis] != 0) continue;
      if (axis >= input.size()) Fail("the shape ", input, " has no axis ", axis, " to copy");
      shape[axis] = input[axis];
    }
    const auto inferred = std::find(shape.begin(), shape.end(), -1);
    if (inferred != shape.end()) {
      *inferred = 1;
      // ONNX forbids a -1 beside a literal 0. ORT infers it from the extents that are not 0.
      const bool skips_zeros = zero_is_zero && Contains(shape, 0);
      const int64_t rest = ElementCount(skips_zeros ? WithoutZeros(shape) : shape);
      const int64_t count = ElementCount(skips_zeros ? WithoutZeros(input) : input);
      if (rest == 0 || count % rest != 0) {
        Fail("the shape ", input, " cannot become ", graph.IntsOf(target));
      }
      *inferred = count / rest;
    }
    return shape;
  }));
}

void ImportFlatten(Builder& b) {
  const ValueId x = b.Input(0);
  b.SetOutput(b.Reshape(x, [x, axis = b.node().Int("axis", 1)](const Graph& graph) {
    const Shape& shape = graph.ShapeOf(x);
    const bool at_end = axis == static_cast<int64_t>(shape.size());
    return Flattened(shape, at_end ? axis : NormalizeAxis(axis, shape.size()));
  }));
}

void ImportSqueeze(Builder& b) {
  const ValueId x = b.Input(0);
  b.SetOutput(b.Reshape(x, [x, listed = b.Parameter(1, "axes")](const Graph& graph) {
    const Shape& input = graph.ShapeOf(x);
    Shape axes = graph.IntsOf(listed);
    for (int64_t& axis : axes) axis = NormalizeAxis(axis, input.size());
    Shape shape;
    for (size_t axis = 0; axis < input.size(); ++axis) {
      const bool drop = axes.empty() ? input[axis] == 1 : Contains(axes, axis);
      if (drop && input[axis] != 1) Fail("axis ", axis, " of ", input, " cannot be squeezed");
      if (!drop) shape.push_back(input[axis]);
    }
    return shape;
  }));
}

void ImportUnsqueeze(Builder& b) {
  const ValueId x = b.Input(0);
  b.SetOutput(b.Reshape(x, [x, listed = b.Parameter(1, "axes")](const Graph& graph) {
    Shape shape = graph.ShapeOf(x);
    Shape axes = graph.IntsOf(listed);
    axes = NormalizeAxes(axes, shape.size() + axes.size());
    std::sort(axes.begin(), axes.end());
    for (int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
    return shape;
  }));
}

void ImportShape(Builder& b) {
  const ValueId x = b.Input(0);
  const int64_t start = b.node().Int("start", 0);
  const int64_t end = b.node().Int("end", INT64_MAX);
  b.SetOutput(b.Constant(DataType::kInt64, [=](const Graph& graph) {
    const Shape& shape = graph.ShapeOf(x);
    const int64_t rank = shape.size();
    const auto at = [&](int64_t axis) {
      return shape.begin() + std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    return HostTensor::OfInts(Shape(at(start), std::max(at(start), at(end))));
  }));
}

void ImportSize(Builder& b) {
  b.SetOutput(b.Constant(DataType::kInt64, [x = b.Input(0)](const Graph& graph) {
    const int64_t count = graph.CountOf(x);
    return HostTensor(DataType::kInt64, {}, &count);
  }));
}

void ImportRange(Builder& b) {
  const DataType type = b.InputType(0);
  if (type == DataType::kFloat16) Refuse("float16 ranges are not supported");
  const std::vector<ValueId> ids{b.Parameter(0), b.Parameter(1), b.Parameter(2)};
  b.SetOutput(b.Constant(type, [type, ids](const Graph& graph) {
    const Number start = graph.HostOf(ids[0]).Get(0);
    const Number delta = graph.HostOf(ids[2]).Get(0);
    const Number limit = graph.HostOf(ids[1]).Get(0);
    // ORT counts in double, and more precision would at times give one element fewer.
    const Number steps = kIntegers.Has(type) ? (limit - start) / delta
                                             : (double(limit) - double(start)) / double(delta);
    if (delta == 0 || !(steps <= kMaxExtent)) {
      Fail("its step is 0, or it has more than ", kMaxExtent, " elements");
    }
    HostTensor range(type, {static_cast<int64_t>(std::max<Number>(std::ceil(steps), 0))});
    // Each element is the rounded one before it plus the step, as in ORT and in ONNX's function.
    for (int64_t i = 0; i < range.count(); ++i) range.Set(i, i ? range.Get(i - 1) + delta : start);
    return range;
  }));
}

constexpr Importer kImporters[] = {
    {"Dropout", OpKind::kReshape, ImportDropout},     {"Flatten", OpKind::kReshape, ImportFlatten},
    {"Identity", OpKind::kReshape, ImportIdentity},   {"Range", OpKind::kConstant, ImportRange},
    {"Reshape", OpKind::kReshape, ImportReshape},     {"Shape", OpKind::kConstant, ImportShape},
    {"Size", OpKind::kConstant, ImportSize},          {"Squeeze", OpKind::kReshape, ImportSqueeze},
    {"Unsqueeze", OpKind::kReshape, ImportUnsqueeze},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
