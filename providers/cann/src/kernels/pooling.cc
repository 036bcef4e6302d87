// Pools. CANN's own cover the usual windows; any other is a reduction of a strided view.

#include <algorithm>

#include "kernels/registry.h"

namespace epforge::cann {
namespace {

constexpr int64_t kNoAutoPad = 0;
constexpr int64_t kRoundDown = 0;
constexpr int64_t kNoDivisorOverride = 0;

// The trailing pads that the last windows reach into. In ceil mode they exceed the given ones.
Shape ReachedPads(const Launcher& l) {
  const Window& window = l.op.As<Window>();
  Shape pads;
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    const int64_t reach = (l.Out().shape[axis + 2] - 1) * window.strides[axis] + window.Span(axis);
    pads.push_back(std::max<int64_t>(reach - window.pads_begin[axis] - l.In(0).shape[axis + 2], 0));
  }
  return pads;
}

bool IsPlanar(const Window& window) {
  const auto is_one = [](int64_t dilation) { return dilation == 1; };
  return window.kernel.size() <= 2 &&
         std::all_of(window.dilations.begin(), window.dilations.end(), is_one);
}

// CANN pools planes, so a line becomes a plane of one row.
Tensor AsPlanes(const Tensor& tensor) {
  Shape shape = tensor.shape;
  if (shape.size() == 3) shape.insert(shape.begin() + 2, 1);
  return tensor.As(shape);
}

Shape PlanarPads(Shape pads) {
  pads.insert(pads.begin(), 2 - pads.size(), 0);
  return pads;
}

// Reduces each window of `padded`, an axis at a time. The last step writes to `out`.
void ReduceWindows(Launcher& l, Tensor padded, const Tensor& out) {
  const Window& window = l.op.As<Window>();
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    const Shape around = AroundAxis(padded.shape, axis + 2);
    const int64_t inner = around[2];
    Shape shape = padded.shape;
    const int64_t count = shape[axis + 2] = out.shape[axis + 2];
    const Tensor windows = padded.Through(
        {{around[0], count, window.kernel[axis], inner},
         {around[1] * inner, window.strides[axis] * inner, window.dilations[axis] * inner, 1}});
    padded = axis + 1 == window.kernel.size() ? out : l.Temporary(out.type, shape);
    const Tensor result = padded.As({around[0], count, 1, inner});
    if (l.op.kind == OpKind::kMaxPool) {
      l.Call(ACLNN(Amax), windows, Shape{2}, true, result);
    } else {
      l.Call(ACLNN(Mean), windows, Shape{2}, true, AclType(out.type), result);
    }
  }
}

void LaunchMaxPool(Launcher& l) {
  const Window& window = l.op.As<Window>();
  const Tensor input = l.In(0);
  const Shape end = ReachedPads(l);
  bool usual = IsPlanar(window) && kFloats.Has(input.type) && !l.chip.is_float16_chip();
  for (size_t axis = 0; axis < end.size(); ++axis) {
    usual = usual && window.pads_begin[axis] + end[axis] <= window.kernel[axis];
  }
  if (!usual) {
    const Tensor padded = PadImage(l, input, window.pads_begin, end, Lowest(input.type));
    return ReduceWindows(l, padded, l.Out());
  }
  Shape pads = PlanarPads(window.pads_begin);
  for (int64_t pad : PlanarPads(end)) pads.push_back(pad);
  l.Call(ACLNN(MaxPool), AsPlanes(input), WithRank(window.kernel, 2), WithRank(window.strides, 2),
         kNoAutoPad, pads, Shape{1, 1}, kRoundDown, AsPlanes(l.Out()));
}

// Averages with the pads as zeros, then divides by the share of each window that counts. Both
// tensors are float32.
void AverageFloats(Launcher& l, const Tensor& input, const Shape& end, const Tensor& out) {
  const Window& window = l.op.As<Window>();
  const Tensor padded = PadImage(l, input, window.pads_begin, end, 0);

  Shape counted{1, 1};
  Shape positions{1, 1};
  Shape before = window.pads_begin;
  Shape after = end;
  for (size_t axis = 0; axis < end.size(); ++axis) {
    if (window.count_pads) {
      before[axis] = 0;
      after[axis] = std::max<int64_t>(end[axis] - window.pads_end[axis], 0);
    }
    counted.push_back(padded.shape[axis + 2] - before[axis] - after[axis]);
    positions.push_back(out.shape[axis + 2]);
  }
  if (before == after && after == Shape(end.size(), 0)) return ReduceWindows(l, padded, out);

  const Tensor means = l.Floats(out.shape);
  const Tensor ones = l.Floats(counted);
  const Tensor shares = l.Floats(positions);
  ReduceWindows(l, padded, means);
  l.Call(ACLNN(InplaceFillScalar), ones, Real(1));
  ReduceWindows(l, PadImage(l, ones, before, after, 0), shares);
  const Shape planes{ElementCount(out.shape, 0, 2), ElementCount(positions)};
  l.Call(ACLNN(Div), means.As(planes), shares.Flat(), out.As(planes));
}

// In float16, each axis's means and the shares would be rounded, and could underflow.
void AverageAnyWindows(Launcher& l, const Shape& end) {
  const Tensor input = l.In(0);
  const Tensor out = l.Out();
  if (out.type == DataType::kFloat) return AverageFloats(l, input, end, out);
  const Tensor means = l.Floats(out.shape);
  AverageFloats(l, Packed(l, input, DataType::kFloat), end, means);
  Copy(l, means, out);
}

void LaunchAveragePool(Launcher& l) {
  const Window& window = l.op.As<Window>();
  const Shape end = ReachedPads(l);
  const bool is_float32 = l.Out().type == DataType::kFloat;
  // On a float16 chip, CANN's pool would round float32.
  bool usual = IsPlanar(window) && window.pads_begin == window.pads_end &&
               !(is_float32 && l.chip.is_float16_chip());
  for (size_t axis = 0; axis < end.size(); ++axis) {
    const int64_t pad = window.pads_end[axis];
    const int64_t travel = l.In(0).shape[axis + 2] + 2 * pad - window.kernel[axis];
    usual = usual && 2 * pad <= window.kernel[axis] && travel >= 0 &&
            travel / window.strides[axis] + 1 == l.Out().shape[axis + 2];
  }
  if (!usual) return AverageAnyWindows(l, end);
  l.Call(ACLNN(AvgPool2d), AsPlanes(l.In(0)), WithRank(window.kernel, 2),
         WithRank(window.strides, 2), PlanarPads(window.pads_begin), /*ceilMode=*/false,
         window.count_pads, kNoDivisorOverride, kKeepType, AsPlanes(l.Out()));
}

void CheckPool(const Graph&, const Op& op, const Chip&) {
  if (op.As<Window>().kernel.empty()) Refuse(Cause::kInvalid, "it has no kernel_shape");
}

const KernelRegistration kRegistration{
    {OpKind::kAveragePool,
     kFloats,
     {"AvgPool2d", "ConstantPadNd", "Mean", "InplaceFillScalar", "Div"},
     LaunchAveragePool,
     CheckPool},
    {OpKind::kMaxPool,
     {kFloats, kBytes},
     {"MaxPool", "ConstantPadNd", "Amax"},
     LaunchMaxPool,
     CheckPool},
};

}  // namespace
}  // namespace epforge::cann
