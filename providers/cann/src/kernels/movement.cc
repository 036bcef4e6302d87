// Operations that only move elements.

#include "kernels/registry.h"

namespace epforge::cann {
namespace {

void LaunchView(Launcher& l) { CopyView(l, l.In(0), View::Of(l.graph, l.op), l.Out()); }

void LaunchTranspose(Launcher& l) {
  if (l.In(0).shape.size() > kMaxRank) return LaunchView(l);
  l.Call(ACLNN(Permute), l.In(0), l.op.As<Axes>().axes, l.Out());
}

void LaunchFlip(Launcher& l) {
  const Shape& axes = l.op.As<Axes>().axes;
  const Tensor out = l.Out();
  Tensor from = l.In(0);
  if (out.shape.size() <= kMaxRank) return l.Call(ACLNN(Flip), from, axes, out);
  // An axis at a time, back and forth between two tensors, so as to end in the output.
  const Tensor spare = l.Temporary(out.type, out.shape);
  for (size_t i = axes.size(); i-- > 0;) {
    const Shape around = AroundAxis(out.shape, axes[i]);
    const Tensor& to = i % 2 == 0 ? out : spare;
    l.Call(ACLNN(Flip), from.As(around), Shape{1}, to.As(around));
    from = to;
  }
}

void LaunchPad(Launcher& l) { PadInto(l, l.In(0), l.op.As<Padding>(), l.Out()); }

void LaunchConcat(Launcher& l) {
  const int64_t rows = ElementCount(l.Out().shape, 0, l.op.As<Axis>().axis);
  const auto as_rows = [&](const Tensor& t) { return t.As({rows, ElementCount(t.shape) / rows}); };
  std::vector<Tensor> parts;
  for (size_t i = 0; i < l.op.inputs.size(); ++i) parts.push_back(as_rows(l.In(i)));
  l.Call(ACLNN(Cat), parts, int64_t{1}, as_rows(l.Out()));
}

void FindBounds(Launcher& l, const Tensor& indices, Place least, Place greatest) {
  l.Call(ACLNN(Amin), indices, Shape{0}, true, Tensor{least, indices.type, {1}});
  l.Call(ACLNN(Amax), indices, Shape{0}, true, Tensor{greatest, indices.type, {1}});
}

// Reports the least and the greatest index. Returns the indices, perhaps in a narrower type.
Tensor ReportBounds(Launcher& l, const Tensor& indices, int64_t extent) {
  const Place bounds{Place::kIndexBounds};
  if (indices.type == DataType::kInt32 || l.chip.limits().has_int64_kernels ||
      extent >= INT32_MAX) {
    FindBounds(l, indices, bounds, bounds + kIndexBoundStride);
    return indices;
  }
  // An index past int32's range is then reported as the end of that range.
  const Tensor limited = l.Temporary(indices.type, indices.shape);
  l.Call(ACLNN(Clamp), indices, Scalar{indices.type, INT32_MIN}, Scalar{indices.type, INT32_MAX},
         limited);
  const Tensor narrow = Packed(l, limited, DataType::kInt32);
  // One cast widens both bounds, and what lies between them.
  const int64_t distance = kIndexBoundStride / sizeof(int64_t);
  const Tensor found = l.Temporary(DataType::kInt32, {distance + 1});
  FindBounds(l, narrow, found.data, found.data + distance * sizeof(int32_t));
  Copy(l, found, {bounds, indices.type, found.shape});
  return narrow;
}

// CANN takes no negative index, and one out of range is a fault of the device.
Tensor SafeIndices(Launcher& l, const Tensor& given, int64_t extent) {
  const Tensor indices = ReportBounds(l, given, extent);
  const auto number = [&](Number value) { return Scalar{indices.type, value}; };
  const Tensor clamped = l.Temporary(indices.type, indices.shape);
  const Tensor signs = l.Temporary(indices.type, indices.shape);
  const Tensor safe = l.Temporary(indices.type, indices.shape);
  l.Call(ACLNN(Clamp), indices, number(-extent), number(extent - 1), clamped);
  l.Call(ACLNN(Clamp), clamped, number(-1), number(0), signs);
  l.Call(ACLNN(Sub), clamped, signs, number(extent), safe);
  return safe;
}

void LaunchGather(Launcher& l) {
  const Shape shape = AroundAxis(l.In(0).shape, l.op.As<Axis>().axis);
  Tensor indices = l.In(1).Flat();
  if (l.operation.reports_indices) indices = SafeIndices(l, indices, shape[1]);
  l.Call(ACLNN(GatherV2), l.In(0).As(shape), int64_t{1}, indices,
         l.Out().As({shape[0], indices.shape[0], shape[2]}));
}

const KernelRegistration kRegistration{
    {OpKind::kConcat, kImportedTypes, {"Cat"}, LaunchConcat},
    {OpKind::kExpand, kImportedTypes, {"InplaceCopy"}, LaunchView},
    {OpKind::kFlip, kAllTypes, {"Flip"}, LaunchFlip},
    {OpKind::kGather, kImportedTypes, {"GatherV2", "Amin", "Amax", "Clamp", "Sub"}, LaunchGather},
    {OpKind::kPad, kNumbers, {"ConstantPadNd"}, LaunchPad},
    {OpKind::kSlice, kImportedTypes, {"InplaceCopy"}, LaunchView},
    {OpKind::kTranspose, kImportedTypes, {"Permute"}, LaunchTranspose},
};

}  // namespace
}  // namespace epforge::cann
