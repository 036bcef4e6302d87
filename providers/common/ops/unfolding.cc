// A convolution's windows as the rows of a matrix, so that an integer product can compute it.

#include "graph/view.h"
#include "ops/registry.h"
#include "ops/shaped.h"

namespace epforge {
namespace {

// For each element of each window, its place in the flat image, or the place after the last.
HostTensor PlacesInImage(const Window& window, const Shape& image, const Shape& output) {
  const Shape strides = ContiguousStrides(image);
  const int64_t outside = ElementCount(image);
  const int64_t taps = ElementCount(window.kernel);
  HostTensor table(DataType::kInt64, {ElementCount(output), taps});
  auto* places = static_cast<int64_t*>(table.data());
  for (int64_t i = 0; i < table.count(); ++i) {
    int64_t position = i / taps;
    int64_t tap = i % taps;
    for (size_t axis = image.size(); axis-- > 0 && places[i] != outside;) {
      const int64_t coordinate = position % output[axis] * window.strides[axis] +
                                 tap % window.kernel[axis] * window.dilations[axis] -
                                 window.pads_begin[axis];
      const bool is_inside = coordinate >= 0 && coordinate < image[axis];
      places[i] = is_inside ? places[i] + coordinate * strides[axis] : outside;
      position /= output[axis];
      tap /= window.kernel[axis];
    }
  }
  return table;
}

// The inputs are the image, the weight, which is only measured, and the value of the padding. The
// output's axes are the batch, the groups, the spatial ones, and a window of a group's channels.
void DecomposeUnfold(Emitter& e, const Op& op) {
  Op convolution = op;
  convolution.Become(OpKind::kConv, {op.inputs[0], op.inputs[1]}, op.attributes);
  const Shape output = Between(Define(OpKind::kConv).infer(e.graph(), convolution), 2);
  const Window& window = convolution.As<Window>();
  const Shape input = ExtentsOf(e, op.inputs[0]);
  const Shape image = Between(input, 2);
  const Shape planes{input[0], window.groups, input[1] / window.groups};

  const ValueId padding = Expanded(e, Viewed(e, op.inputs[2], {}), Joined(planes, {1}));
  const ValueId flat = Viewed(e, op.inputs[0], Joined(planes, {ElementCount(image)}));
  const ValueId padded = e.Emit(OpKind::kConcat, {flat, padding}, Axis{3});
  const ValueId windows = Gathered(e, padded, 3, e.Constant(PlacesInImage(window, image, output)));
  const int64_t depth = planes[2] * ElementCount(window.kernel);
  const Shape shape = Joined(Joined({input[0], window.groups}, output), {depth});
  e.Assign(Viewed(e, Transposed(e, windows, {0, 1, 3, 2, 4}), shape), op.output);
}

constexpr Kind kKinds[] = {Composite(OpKind::kUnfold, DecomposeUnfold).Inputs(3)};
const KindRegistration kRegistration(kKinds);

}  // namespace
}  // namespace epforge
