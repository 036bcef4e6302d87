#include "kernels/copying.h"

#include <algorithm>
#include <numeric>

namespace epforge::cann {
namespace {

// Where `view` is a run of elements in order, a tensor that is just that run.
std::optional<Tensor> AsRun(const Tensor& tensor, const View& view) {
  std::vector<View> views{view};
  Coalesce(views);
  const size_t skipped = view.offset * SizeOf(tensor.type);
  if (views[0].strides != Shape{1} || skipped % kMemoryRules.caller_alignment != 0)
    return std::nullopt;
  return Tensor{tensor.data + skipped, tensor.type, view.shape};
}

// Both views, with their axes in the order in which the target's lie in memory. CANN reads any view
// on the AI Core, but writes a slice with swapped axes on the device's slow CPU cores.
std::vector<View> InOrderOfTarget(const View& source, const View& target) {
  Shape order(target.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return target.strides[a] > target.strides[b]; });
  const auto reorder = [&](const View& view) {
    View ordered{{}, {}, view.offset};
    for (int64_t axis : order) {
      ordered.shape.push_back(view.shape[axis]);
      ordered.strides.push_back(view.strides[axis]);
    }
    return ordered;
  };
  return {reorder(source), reorder(target)};
}

}  // namespace

std::optional<Tensor> RunOf(const Tensor& tensor) {
  return tensor.MayEndItsStorage() ? AsRun(tensor, tensor.Layout()) : std::nullopt;
}

void Copy(Launcher& l, const Tensor& from, const Tensor& to) {
  std::vector<View> views = InOrderOfTarget(from.Layout(), to.Layout());
  Coalesce(views);
  const Tensor source = from.Through(views[0]);
  Tensor target = to.Through(views[1]);
  if (target.MayEndItsStorage()) target = AsRun(target, views[1]).value_or(target);
  const Shape& shape = views[0].shape;
  if (shape.size() <= kMaxRank) return l.Call(ACLNN(InplaceCopy), target, source);
  // With too many axes for CANN, it takes a copy for each index of the shortest.
  Shape extents = shape;
  *std::min_element(extents.begin(), extents.end()) = 1;
  ForEachBox(shape, extents, [&](const Shape& starts, const Shape&) {
    Copy(l, Crop(source, starts, extents), Crop(target, starts, extents));
  });
}

void CopyView(Launcher& l, const Tensor& from, View view, const Tensor& to) {
  std::vector<View> views{std::move(view)};
  Coalesce(views);
  view = views[0];
  const Shape& strides = view.strides;
  const size_t repeated = std::find(strides.begin(), strides.end(), 0) - strides.begin();
  if (strides.size() > kMaxRank && repeated < strides.size()) {
    // Tile doubles the rank. One repetition at a time is set aside, until the rest fits.
    const Shape around = AroundAxis(view.shape, repeated);
    const Tensor once = l.Temporary(from.type, {around[0], 1, around[2]});
    view.shape[repeated] = 1;
    CopyView(l, from, view, once);
    return CopyView(l, once, View::Broadcasting(once.shape, around), to);
  }
  Copy(l, from.Through(view), to.As(view.shape));
}

Tensor Packed(Launcher& l, const Tensor& tensor, DataType type) {
  const View view = tensor.Layout();
  if (const std::optional<Tensor> run = AsRun(tensor, view); run && run->type == type) return *run;
  const Tensor packed = l.Temporary(type, view.shape);
  Copy(l, tensor, packed);
  return packed;
}

Tensor Crop(const Tensor& tensor, const Shape& starts, const Shape& extents) {
  View view = tensor.Layout();
  for (size_t axis = 0; axis < starts.size(); ++axis) {
    view.offset += starts[axis] * view.strides[axis];
  }
  view.shape = extents;
  return tensor.Through(view);
}

void ForEachBox(const Shape& shape, const Shape& extents,
                const std::function<void(const Shape&, const Shape&)>& visit) {
  Shape counts;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    counts.push_back((shape[axis] + extents[axis] - 1) / extents[axis]);
  }
  Shape starts(shape.size());
  Shape clipped(shape.size());
  for (int64_t box = 0, boxes = ElementCount(counts); box < boxes; ++box) {
    int64_t rest = box;
    for (size_t axis = shape.size(); axis-- > 0; rest /= counts[axis]) {
      starts[axis] = rest % counts[axis] * extents[axis];
      clipped[axis] = std::min(extents[axis], shape[axis] - starts[axis]);
    }
    visit(starts, clipped);
  }
}

void PadInto(Launcher& l, const Tensor& from, const Padding& padding, const Tensor& to) {
  const Scalar value{from.type, padding.value};
  // CANN fills and copies these types on the AI Core, but pads them on the device's slow CPU cores.
  const bool is_quick = from.type != DataType::kInt64 && from.type != DataType::kInt8;
  if (!is_quick || to.shape.size() > kMaxRank ||
      *std::max_element(to.shape.begin(), to.shape.end()) > INT32_MAX) {
    l.Call(ACLNN(InplaceFillScalar), to.Flat(), value);
    return Copy(l, from, Crop(to, padding.begin, from.shape));
  }
  Shape pairs;
  for (size_t axis = from.shape.size(); axis-- > 0;) {
    pairs.insert(pairs.end(), {padding.begin[axis], padding.end[axis]});
  }
  l.Call(ACLNN(ConstantPadNd), from, pairs, value, to);
}

Tensor PadImage(Launcher& l, const Tensor& image, const Shape& begin, const Shape& end,
                Number value) {
  Padding padding{{0, 0}, {0, 0}, value};
  Shape shape = image.shape;
  for (size_t axis = 0; axis < begin.size(); ++axis) {
    padding.begin.push_back(begin[axis]);
    padding.end.push_back(end[axis]);
    shape[axis + 2] += begin[axis] + end[axis];
  }
  if (shape == image.shape) return image;
  const Tensor padded = l.Temporary(image.type, shape);
  PadInto(l, image, padding, padded);
  return padded;
}

}  // namespace epforge::cann
