#include "kernels/unfolding.h"

#include <algorithm>

#include "kernels/contraction.h"
#include "kernels/copying.h"

namespace epforge::cann {
namespace {

// Builds views of a tensor whose axes are the batch, the channels and space.
class ImageView {
 public:
  ImageView(const Tensor& image, int64_t groups)
      : image_(image), whole_(image.Layout()), channels_(whole_.shape[1] / groups) {
    view_.offset = whole_.offset;
    Add(groups, channels_ * whole_.strides[1]);
    Add(channels_, whole_.strides[1]);
  }

  // Adds an axis for each spatial one, with `counts` places that are `steps` apart.
  ImageView& Space(const Shape& counts, const Shape& steps) {
    for (size_t axis = 0; axis < counts.size(); ++axis) {
      Add(counts[axis], steps[axis] * whole_.strides[axis + 2]);
    }
    return *this;
  }
  // Adds the batch and then all of space.
  ImageView& Positions() {
    const Shape extents(whole_.shape.begin() + 2, whole_.shape.end());
    return Positions(extents, Shape(extents.size(), 1));
  }
  ImageView& Positions(const Shape& counts, const Shape& steps) {
    Add(whole_.shape[0], whole_.strides[0]);
    return Space(counts, steps);
  }

  // Its first two axes are the groups and the channels of a group.
  operator Tensor() const { return image_.Through(view_); }

 private:
  void Add(int64_t extent, int64_t stride) {
    view_.shape.push_back(extent);
    view_.strides.push_back(stride);
  }

  const Tensor image_;
  const View whole_;
  const int64_t channels_;
  View view_;
};

Shape SpaceOf(const Tensor& image) { return Shape(image.shape.begin() + 2, image.shape.end()); }

// The weight, with its first axis divided into the groups and the rest.
Tensor GroupedWeight(const Launcher& l) {
  const int64_t groups = l.op.As<Window>().groups;
  Shape shape = l.In(1).shape;
  shape[0] /= groups;
  shape.insert(shape.begin(), groups);
  return l.In(1).As(shape);
}

// The bias, repeated over an output of `shape`.
Tensor Repeated(const Tensor& bias, const Shape& shape) {
  View view{shape, Shape(shape.size(), 0)};
  view.strides[1] = 1;
  return bias.Through(view);
}

// Without the axis of the single group, and with the `count` axes behind it moved to the end.
Tensor Rotated(const Tensor& tensor, size_t count) {
  View view = tensor.Layout();
  for (Shape* list : {&view.shape, &view.strides}) {
    list->erase(list->begin());
    std::rotate(list->begin(), list->begin() + count, list->end());
  }
  return tensor.Through(view);
}

// The transpose of a convolution's product, as a packed matrix is always on the right.
Contraction WithWeightLast(const Contraction& product, const PackedMatrix& packed) {
  const size_t depth_axes = product.left.shape.size() - 2;
  Contraction turned{Rotated(product.right, depth_axes), Rotated(product.left, 1),
                     Rotated(product.out, 1)};
  turned.row_axes = turned.out.view->shape.size() - 1;
  if (product.addend) turned.addend = Rotated(*product.addend, 1);
  turned.packed = &packed;
  return turned;
}

// Then the windows are better read in the image's own order.
bool IsByTerms(const Launcher& l, const Contraction& product) {
  const double weight = ElementCount(product.left.shape);
  const double windows = ElementCount(product.right.Layout().shape);
  const double elements = weight + windows + ElementCount(l.Out().shape);
  return !l.op.packed.Has(1) &&
         IsQuickerByTerms(Feeding::kSplit, windows * l.Out().shape[1], elements);
}

}  // namespace

void ConvByProducts(Launcher& l, const PackedMatrix* packed) {
  const Window& window = l.op.As<Window>();
  const Tensor out = l.Out();
  const Tensor padded = PadImage(l, l.In(0), window.pads_begin, window.pads_end, 0);
  const Tensor windows = ImageView(padded, window.groups)
                             .Space(window.kernel, window.dilations)
                             .Positions(SpaceOf(out), window.strides);
  Contraction product{GroupedWeight(l), windows, ImageView(out, window.groups).Positions(), 1};
  if (const std::optional<Tensor> bias = l.OptionalIn(2)) {
    product.addend = ImageView(Repeated(*bias, out.shape), window.groups).Positions();
  }
  Contract(l, packed && !IsByTerms(l, product) ? WithWeightLast(product, *packed) : product);
}

// Each input position adds its products with the kernel's taps to the output. Taps that cannot land
// on the same place are done together.
void ConvTransposeByProducts(Launcher& l) {
  const Window& window = l.op.As<Window>();
  const Tensor input = l.In(0);
  const Tensor out = l.Out();
  const size_t axes = window.kernel.size();
  Shape uncropped = out.shape;
  Shape crop{0, 0};
  Shape disjoint_taps;
  for (size_t axis = 0; axis < axes; ++axis) {
    uncropped[axis + 2] += window.pads_begin[axis] + window.pads_end[axis];
    crop.push_back(window.pads_begin[axis]);
    disjoint_taps.push_back((window.strides[axis] - 1) / window.dilations[axis] + 1);
  }
  const Tensor sums = l.Floats(uncropped);
  if (const std::optional<Tensor> bias = l.OptionalIn(2)) {
    Copy(l, Repeated(*bias, uncropped), sums);
  } else {
    l.Call(ACLNN(InplaceFillScalar), sums, Real(0));
  }

  // From [groups, inputs, outputs, taps...] to [groups, outputs, taps..., inputs].
  View filters = GroupedWeight(l).Layout();
  for (Shape* list : {&filters.shape, &filters.strides}) {
    std::rotate(list->begin() + 1, list->begin() + 2, list->end());
  }
  const Tensor weight = l.In(1).Through(filters);
  const Tensor sources = ImageView(input, window.groups).Positions();
  const Tensor targets = ImageView(sums, window.groups)
                             .Space(window.kernel, window.dilations)
                             .Positions(SpaceOf(input), window.strides);
  ForEachBox(window.kernel, disjoint_taps, [&](const Shape& first, const Shape& count) {
    const auto with_these_taps = [&](const Tensor& tensor) {
      Shape extents = tensor.Layout().shape;
      Shape starts(extents.size(), 0);
      std::copy(first.begin(), first.end(), starts.begin() + 2);
      std::copy(count.begin(), count.end(), extents.begin() + 2);
      return Crop(tensor, starts, extents);
    };
    const Tensor reached = with_these_taps(targets);
    Contract(l, {with_these_taps(weight), sources, reached, 1, 1 + axes, reached});
  });
  Copy(l, Crop(sums, crop, out.shape), out);
}

}  // namespace epforge::cann
