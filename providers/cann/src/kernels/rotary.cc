// Rotary position embedding.

#include "kernels/registry.h"

namespace epforge::cann {
namespace {

// CANN's limits on the width, and on how many rows share a row of the tables.
constexpr int64_t kMaxWidth = 894;
constexpr int64_t kMaxSharing = 999;

View Leading(View view) {
  view.shape.pop_back();
  view.strides.pop_back();
  return view;
}

// The same rows as [outer, positions, inner, width], where the tables vary only by position. Both
// of CANN's modes take that layout at any length, which does not hold for its others.
std::optional<View> ByPosition(const View& rows, const Shape& table) {
  std::vector<View> views{Leading(rows), Leading(View::Broadcasting(table, rows.shape))};
  Coalesce(views);
  View arranged{{1, 1, 1, rows.shape[3]}, {0, 0, 0, 1}, rows.offset};
  size_t place = 3;
  for (size_t axis = views[0].shape.size(); axis-- > 0;) {
    const bool varies = views[1].strides[axis] != 0;
    if (place == 3 && varies) --place;
    if (place == 0 || (--place == 1) != varies) return {};
    arranged.shape[place] = views[0].shape[axis];
    arranged.strides[place] = views[0].strides[axis];
  }
  if (arranged.shape[0] * arranged.shape[2] > kMaxSharing) return {};
  for (size_t axis = 3; axis-- > 0;) {
    if (arranged.shape[axis] > 1) continue;
    arranged.strides[axis] = arranged.shape[axis + 1] * arranged.strides[axis + 1];
  }
  return arranged;
}

// `rows` may be a view, and `out` is contiguous.
void Rotate(Launcher& l, const Tensor& rows, const Tensor& out) {
  const int64_t width = out.shape[3];
  const std::optional<View> arranged = ByPosition(rows.Layout(), l.In(1).shape);
  const Shape shape =
      arranged ? arranged->shape : Shape{1, ElementCount(out.shape, 0, 3), 1, width};
  const auto table = [&](Tensor given) {
    if (!arranged) {
      given = Packed(l, given.Through(View::Broadcasting(given.shape, out.shape)), given.type);
    }
    return given.As({1, shape[1], 1, width}).Plain();
  };
  const Tensor x = arranged ? rows.Through(*arranged) : Packed(l, rows, rows.type).As(shape);
  const Tensor cosines = table(l.In(1));
  const Tensor sines = table(l.In(2));
  const int64_t mode = l.op.As<Rotating>().interleaved;
  l.Call(ACLNN(RotaryPositionEmbedding), x.Plain(), cosines, sines, mode, out.As(shape).Plain());
}

void LaunchRotary(Launcher& l) {
  const int64_t first_head = l.op.As<Rotating>().first_head;
  const Tensor out = l.Out();
  Shape turned = out.shape;
  turned[3] = l.In(1).shape[3];
  const Tensor rows = Crop(l.In(0), {0, 0, first_head, 0}, turned);
  if (turned == out.shape) return Rotate(l, rows, out);
  const Tensor result = l.Temporary(out.type, turned);
  Rotate(l, rows, result);
  Copy(l, Crop(l.In(0), {0, 0, first_head, 0}, out.shape), out);
  Copy(l, result, Crop(out, {0, 0, 0, 0}, turned));
}

void CheckRotary(const Graph& graph, const Op& op, const Chip& chip) {
  RequireFusedKernels(chip);
  const std::optional<Shape>& table = graph.values[op.inputs[1]].shape;
  if (table && !table->empty() && table->back() > kMaxWidth) {
    Refuse(Cause::kShape, "CANN turns at most ", kMaxWidth, " elements of a head");
  }
}

const KernelRegistration kRegistration{
    {OpKind::kRotary, kDecoderTypes, {"RotaryPositionEmbedding"}, LaunchRotary, CheckRotary},
};

}  // namespace
}  // namespace epforge::cann
