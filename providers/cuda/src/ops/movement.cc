// Operations that only move elements.

#include <cstring>

#include "ops/launcher.h"

namespace epforge::cuda {
namespace {

// Makes coalesced views count pairs of elements, if no pair is split by that.
bool PairElements(std::vector<View>& views) {
  for (const View& view : views) {
    if (view.strides.back() != 1 || view.shape.back() % 2 != 0) return false;
    for (size_t axis = 0; axis + 1 < view.shape.size(); ++axis) {
      if (view.strides[axis] % 2 != 0) return false;
    }
  }
  for (View& view : views) {
    view.shape.back() /= 2;
    for (size_t axis = 0; axis + 1 < view.shape.size(); ++axis) view.strides[axis] /= 2;
  }
  return true;
}

size_t WidestMove(Place from, Place to) {
  return AlignmentOf(from, AlignmentOf(to, kMaxMoveBytes));
}

void LaunchView(Launcher& l) {
  CopyView(l, l.In(0), View::Of(l.operation.graph, l.op), l.Out(), View::Whole(l.Out().shape));
}

// Copies all of `from` into the box of `to` that begins at `starts`.
void CopyInto(Launcher& l, const Tensor& from, const Shape& starts, const Tensor& to) {
  const SliceRange box{starts, Shape(starts.size(), 1)};
  CopyView(l, from, View::Whole(from.shape), to, View::Slicing(to.shape, box, from.shape));
}

void LaunchPad(Launcher& l) { PadInto(l, l.In(0), l.op.As<Padding>(), l.Out()); }

void LaunchConcat(Launcher& l) {
  const size_t axis = l.op.As<Axis>().axis;
  Shape starts(l.Out().shape.size());
  for (size_t i = 0; i < l.op.inputs.size(); ++i) {
    CopyInto(l, l.In(i), starts, l.Out());
    starts[axis] += l.In(i).shape[axis];
  }
}

void LaunchGather(Launcher& l) {
  const Tensor x = l.In(0);
  const Tensor indices{l.In(1).data, l.In(1).type, {l.In(1).Count()}};
  if (l.operation.reports_indices) {
    const Place bounds{Place::kIndexBounds};
    ReduceInto(l, Function::kReduceMin, indices, {0}, bounds);
    ReduceInto(l, Function::kReduceMax, indices, {0}, bounds + kIndexBoundStride);
  }
  const Shape shape = AroundAxis(x.shape, l.op.As<Axis>().axis);
  int64_t inner = shape[2];
  size_t width = SizeOf(x.type);
  for (; width < WidestMove(x.data, l.Out().data) && inner % 2 == 0; width *= 2) inner /= 2;
  const int64_t count = shape[0] * indices.Count() * inner;
  const bool wide = indices.type == DataType::kInt64;
  const Gather gather{count, shape[1], DivisorOf(indices.Count()), DivisorOf(inner), wide};
  l.RunThreads("Gather", WidthSuffix(width), count, gather,
               [map = Mapping(x.data, l.Out().data), picks = indices.data](Gather& bound,
                                                                           const Addresses& at) {
                 map(bound, at);
                 bound.indices = at(picks);
               });
}

const KernelRegistration kRegistration{
    {OpKind::kConcat, kImportedTypes, LaunchConcat},
    {OpKind::kExpand, kImportedTypes, LaunchView},
    {OpKind::kFlip, kImportedTypes, LaunchView},
    {OpKind::kGather, kImportedTypes, LaunchGather},
    {OpKind::kPad, kImportedTypes, LaunchPad},
    {OpKind::kSlice, kImportedTypes, LaunchView},
    {OpKind::kTranspose, kImportedTypes, LaunchView},
};

}  // namespace

void CopyView(Launcher& l, const Tensor& from, const View& source, const Tensor& to,
              const View& target) {
  const Place x = from.At(source.offset);
  const Place y = to.At(target.offset);
  std::vector<View> views{source, target};
  Coalesce(views);
  size_t width = SizeOf(from.type);
  while (width < WidestMove(x, y) && PairElements(views)) width *= 2;
  const Copy copy{WalkOf<2>(std::move(views))};
  l.RunThreads("Copy", WidthSuffix(width), copy.walk.count, copy, Mapping(x, y));
}

Tensor Materialized(Launcher& l, const Tensor& from, const View& source) {
  Tensor copy = l.Temporary(from.type, source.shape);
  CopyView(l, from, source, copy, View::Whole(copy.shape));
  return copy;
}

void PadInto(Launcher& l, const Tensor& from, const Padding& padding, const Tensor& to) {
  Fill fill{to.Count(), 0};
  const HostTensor value = HostTensor::Of(to.type, {}, {padding.value});
  std::memcpy(&fill.bits, value.bytes().data(), SizeOf(to.type));
  l.RunThreads("Fill", WidthSuffix(SizeOf(to.type)), fill.count, fill,
               [y = to.data](Fill& bound, const Addresses& at) { bound.y = at(y); });
  CopyInto(l, from, padding.begin, to);
}

}  // namespace epforge::cuda
