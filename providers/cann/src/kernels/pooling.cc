// Pools. CANN's MaxPool covers the usual windows; any other pool is a reduction of a strided view.

#include <algorithm>

#include "kernels/registry.h"

namespace epforge::cann {
namespace {

constexpr int64_t kNoAutoPad = 0;
constexpr int64_t kRoundDown = 0;
// As of overlapping windows of 3 by 3.
constexpr double kMaxGrowth = 9;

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

void Reduce(Launcher& l, const Tensor& windows, const Shape& axes, const Tensor& out) {
  Shape kept = windows.Layout().shape;
  for (int64_t axis : axes) kept[axis] = 1;
  if (l.op.kind == OpKind::kMaxPool) {
    l.Call(ACLNN(Amax), windows, axes, true, out.As(kept));
  } else {
    l.Call(ACLNN(Mean), windows, axes, true, AclType(out.type), out.As(kept));
  }
}

// Whether the windows are few enough to be laid out side by side, over all their axes at once.
bool FitsOneStep(const Launcher& l) {
  const Window& window = l.op.As<Window>();
  const double elements = double(ElementCount(window.kernel)) * ElementCount(l.Out().shape);
  return 1 + 2 * window.kernel.size() <= kMaxRank &&
         elements <= kMaxGrowth * ElementCount(l.In(0).shape);
}

void ReduceInOneStep(Launcher& l, const Tensor& padded, const Tensor& out) {
  const Window& window = l.op.As<Window>();
  const Shape strides = ContiguousStrides(padded.shape);
  View windows{{ElementCount(padded.shape, 0, 2)}, {strides[1]}};
  Shape axes;
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    // In this order, windows that tile the input are the input as it lies.
    windows.shape.insert(windows.shape.end(), {out.shape[axis + 2], window.kernel[axis]});
    for (int64_t step : {window.strides[axis], window.dilations[axis]}) {
      windows.strides.push_back(step * strides[axis + 2]);
    }
    axes.push_back(2 * axis + 2);
  }
  Reduce(l, padded.Through(windows), axes, out);
}

// Reduces each window of `padded`. Large ones take an axis at a time.
void ReduceWindows(Launcher& l, Tensor padded, const Tensor& out) {
  if (FitsOneStep(l)) return ReduceInOneStep(l, padded, out);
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
    Reduce(l, windows, {2}, padded);
  }
}

void LaunchMaxPool(Launcher& l) {
  const Window& window = l.op.As<Window>();
  const Tensor input = l.In(0);
  const Shape end = ReachedPads(l);
  const TypeSet types = l.chip.limits().has_float32_max_pool ? kFloats : DataType::kFloat16;
  bool usual = IsPlanar(window) && types.Has(input.type);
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

// CANN's own pool uses the matrix unit. That rounds, spreads a NaN over the neighbouring channels,
// and needs a copy from the host in every call.
void LaunchAveragePool(Launcher& l) {
  const Tensor input = l.In(0);
  const Tensor out = l.Out();
  const Shape end = ReachedPads(l);
  if (out.type == DataType::kFloat) return AverageFloats(l, input, end, out);
  const Shape none(end.size(), 0);
  if (FitsOneStep(l) && end == none && l.op.As<Window>().pads_begin == none) {
    return ReduceInOneStep(l, input, out);
  }
  // In float16, each axis's means and the shares would be rounded, and could underflow.
  const Tensor means = l.Floats(out.shape);
  AverageFloats(l, Packed(l, input, DataType::kFloat), end, means);
  Copy(l, means, out);
}

void CheckPool(const Graph&, const Op& op, const Chip&) {
  if (op.As<Window>().kernel.empty()) Refuse(Cause::kInvalid, "it has no kernel_shape");
}

const KernelRegistration kRegistration{
    {OpKind::kAveragePool,
     kFloats,
     {"ConstantPadNd", "Mean", "InplaceFillScalar", "Div"},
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
