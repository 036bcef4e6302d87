// GridSample, as a weighted sum of gathered pixels.

#include "ops/registry.h"
#include "ops/shaped.h"

namespace epforge {
namespace {

constexpr Number kCubicCoefficient = -0.75;

// One of the pixels that each sample is made of.
struct Tap {
  ValueId position;
  // These two may be `kNoValue`, for 1 and for true.
  ValueId weight;
  ValueId is_inside;
};

// The highest power comes first.
ValueId Polynomial(Emitter& e, ValueId x, const std::vector<Number>& coefficients) {
  ValueId sum = e.Like(x, coefficients[0]);
  for (size_t i = 1; i < coefficients.size(); ++i) {
    sum = e.WithScalar(OpKind::kAdd, e.Mul(sum, x), coefficients[i]);
  }
  return sum;
}

// Mirrors a pixel's number until it is in the image. With aligned corners, the mirrors stand on
// the outer pixels, and otherwise beside them.
ValueId Reflected(Emitter& e, ValueId pixel, int64_t extent, bool aligns_corners) {
  const Number margin = aligns_corners && extent > 1 ? 0 : 0.5;
  const ValueId period = e.Like(pixel, 2 * (extent - 1 + 2 * margin));
  const ValueId distance = e.Emit(OpKind::kAbs, {e.WithScalar(OpKind::kAdd, pixel, margin)});
  const ValueId phase = e.Emit(OpKind::kFmod, {distance, period});
  return e.WithScalar(OpKind::kSub, e.Emit(OpKind::kMin, {phase, e.Sub(period, phase)}), margin);
}

std::vector<Tap> TapsAlong(Emitter& e, const Sampling& form, ValueId coordinate, int64_t extent,
                           int64_t stride) {
  ValueId place = e.WithScalar(OpKind::kAdd, coordinate, 1);
  place = e.WithScalar(OpKind::kMul, place, form.aligns_corners ? extent - 1 : extent);
  if (!form.aligns_corners) place = e.WithScalar(OpKind::kSub, place, 1);
  place = e.WithScalar(OpKind::kMul, place, 0.5);

  const ValueId zero = e.Like(place, 0);
  const auto tap = [&](ValueId pixel, ValueId weight) {
    if (form.border == BorderMode::kEdge) {
      pixel = e.Emit(OpKind::kClip, {pixel}, Bounds{0, extent - 1});
    } else if (form.border == BorderMode::kReflect) {
      pixel = Reflected(e, pixel, extent, form.aligns_corners);
    }
    // NaN is outside with every border, and so never becomes an index.
    const ValueId is_inside =
        e.Emit(OpKind::kAnd, {e.Emit(OpKind::kGreaterOrEqual, {pixel, zero}),
                              e.Emit(OpKind::kGreaterOrEqual, {e.Like(pixel, extent - 1), pixel})});
    const ValueId index = e.Cast(e.Where(is_inside, pixel, zero), DataType::kInt64);
    return Tap{stride == 1 ? index : e.WithScalar(OpKind::kMul, index, stride), weight, is_inside};
  };
  if (form.interpolation == Interpolation::kNearest) {
    return {tap(e.Emit(OpKind::kRound, {place}), kNoValue)};
  }
  const ValueId below = e.Emit(OpKind::kFloor, {place});
  const ValueId after = e.Sub(place, below);
  const ValueId before = e.Sub(e.Like(after, 1), after);
  const auto beside = [&](Number offset) { return e.WithScalar(OpKind::kAdd, below, offset); };
  if (form.interpolation == Interpolation::kLinear) {
    return {tap(below, before), tap(beside(1), after)};
  }
  constexpr Number a = kCubicCoefficient;
  // Of the distance to the pixel, which for the far ones is less 1.
  const auto near = [&](ValueId d) { return Polynomial(e, d, {a + 2, -(a + 3), 0, 1}); };
  const auto far = [&](ValueId d) { return Polynomial(e, d, {a, -2 * a, a, 0}); };
  return {tap(beside(-1), far(after)), tap(below, near(after)), tap(beside(1), near(before)),
          tap(beside(2), far(before))};
}

Tap Combined(Emitter& e, const Tap& a, const Tap& b) {
  const auto join = [&](OpKind kind, ValueId first, ValueId second) {
    return first == kNoValue ? second : e.Emit(kind, {first, second});
  };
  return {e.Add(a.position, b.position), join(OpKind::kMul, a.weight, b.weight),
          join(OpKind::kAnd, a.is_inside, b.is_inside)};
}

void DecomposeGridSample(Emitter& e, const Op& op) {
  const Shape image = ExtentsOf(e, op.inputs[0]);
  const Shape grid = ExtentsOf(e, op.inputs[1]);
  const int64_t axes = static_cast<int64_t>(image.size()) - 2;
  if (axes < 1 || grid.size() != image.size() || grid[0] != image[0] || grid.back() != axes) {
    Fail("a grid of the shape ", grid, " does not fit the shape ", image);
  }
  const int64_t batch = image[0];
  const int64_t channels = image[1];
  const int64_t pixels = ElementCount(image, 2, image.size());
  const int64_t samples = ElementCount(grid, 1, grid.size() - 1);
  const ValueId points = Viewed(e, op.inputs[1], {batch, samples, axes});

  std::vector<Tap> taps{{Offsets(e, {batch, 1, 1}, {pixels, 0, 0}), kNoValue, kNoValue}};
  const Shape strides = ContiguousStrides(image);
  for (int64_t axis = 0; axis < axes; ++axis) {
    // A point has the last axis's coordinate first.
    const ValueId coordinate = Sliced(e, points, 2, axes - 1 - axis, 1);
    std::vector<Tap> combined;
    for (const Tap& next :
         TapsAlong(e, op.As<Sampling>(), coordinate, image[axis + 2], strides[axis + 2])) {
      for (const Tap& tap : taps) combined.push_back(Combined(e, tap, next));
    }
    taps = std::move(combined);
  }

  // A row for each pixel, and one of zeros for all that lies outside.
  ValueId rows = Transposed(e, Viewed(e, op.inputs[0], {batch, channels, pixels}), {0, 2, 1});
  rows = Padded(e, Viewed(e, rows, {batch * pixels, channels}), 0, 0, 1);
  const ValueId outside = e.Scalar(DataType::kInt64, batch * pixels);
  ValueId sum = kNoValue;
  for (const Tap& tap : taps) {
    const ValueId positions = e.Where(tap.is_inside, tap.position, outside);
    ValueId term = Gathered(e, rows, 0, Viewed(e, positions, {batch, samples}));
    if (tap.weight != kNoValue) term = e.Mul(term, tap.weight);
    sum = sum == kNoValue ? term : e.Add(sum, term);
  }
  const Shape output = Joined({batch, channels}, Between(grid, 1, grid.size() - 1));
  e.Assign(Viewed(e, Transposed(e, sum, {0, 2, 1}), output), op.output);
}

constexpr Kind kKinds[] = {Composite(OpKind::kGridSample, DecomposeGridSample).Inputs(2)};
const KindRegistration kRegistration(kKinds);

}  // namespace
}  // namespace epforge
