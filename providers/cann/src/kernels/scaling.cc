#include "kernels/scaling.h"

#include <cfloat>
#include <cmath>

#include "kernels/copying.h"

namespace epforge::cann {
namespace {

// Float16's normal numbers lie between these powers of two.
constexpr int kLowestExponent = -14;
constexpr int kHighestExponent = 16;
// What rounding to float16 leaves over is this much smaller than what it keeps.
constexpr float kLowHalfScale = 0x1p-11f;
// An exact product costs three products for each pair of bands.
constexpr int64_t kExactBands = 3;
// A band reaches this far below its largest element. A scale is a power of four, so up to two of
// float16's exponents stay unused.
constexpr int kBandExponents = kHighestExponent - kLowestExponent - 2;

// A tensor whose elements are `values * roots * roots`. A scale is kept as its root, because the
// product of two scales may be outside float32's range where the result is not.
struct Scaled {
  Tensor values;
  Tensor roots;
};

Shape Stacked(int64_t count, Shape shape) {
  shape.insert(shape.begin(), count);
  return shape;
}

// An index of the first axis.
Tensor Layer(const Tensor& stack, int64_t index) {
  View view = View::Whole(Shape(stack.shape.begin() + 1, stack.shape.end()));
  view.offset = index * ElementCount(view.shape);
  return stack.Through(view);
}

Tensor Magnitudes(Launcher& l, const Tensor& x) {
  const Tensor magnitudes = l.Floats(x.shape);
  l.Call(ACLNN(Abs), x, magnitudes);
  return magnitudes;
}

// False for an infinity and for NaN.
Tensor AreFinite(Launcher& l, const Tensor& magnitudes) {
  const Tensor finite = l.Temporary(DataType::kBool, magnitudes.shape);
  l.Call(ACLNN(GeTensor), l.Constant(FLT_MAX), magnitudes, finite);
  return finite;
}

Tensor Largest(Launcher& l, const Tensor& magnitudes, int64_t axis) {
  Shape shape = magnitudes.shape;
  shape[axis] = 1;
  const Tensor largest = l.Floats(shape);
  l.Call(ACLNN(Amax), magnitudes, Shape{axis}, /*keepDim=*/true, largest);
  return largest;
}

// Finds for each of `bounds` the power of four that divides it to a little below 2^exponent, which
// is even and at least 4. Leaves that scale in `bounds`, and its root in `roots`. With an exponent
// above 16, only the root is sure to be in range.
void FindScales(Launcher& l, const Tensor& bounds, int exponent, const Tensor& roots) {
  // The scale must be a normal number, also for a row of zeros or with an infinity.
  l.Call(ACLNN(Clamp), bounds, Real(0x1p-110), Real(FLT_MAX), bounds);
  l.Call(ACLNN(Sqrt), bounds, bounds);
  // The margin covers the root's error, and that float16 ends at 65,504.
  l.Call(ACLNN(Muls), bounds, Real(std::ldexp(1.001, 24 - exponent / 2)), bounds);
  // The gap from a float to the next is exactly a power of two, which Pow and Exp do not promise.
  // Adding between 0.625 and 1.25 gaps rounds to that next float.
  l.Call(ACLNN(Add), bounds, bounds, Real(0.625 * FLT_EPSILON), roots);
  l.Call(ACLNN(Sub), roots, bounds, Real(1), roots);
  l.Call(ACLNN(Mul), roots, roots, bounds);
}

// Divides `x` so that `bounds` end up below 2^exponent. The result takes the place of `spare`.
Scaled Scale(Launcher& l, const Tensor& x, const Tensor& bounds, int exponent,
             const Tensor& spare) {
  const Tensor roots = l.Floats(bounds.shape);
  FindScales(l, bounds, exponent, roots);
  l.Call(ACLNN(Div), x, bounds, spare);
  return {spare, roots};
}

// Sorts each line of `x` along `axis` into `count` bands, stacked on a new first axis. A band takes
// what its scale puts between 2^lowest and 2^highest, and leaves the smaller elements to the next.
// So an outlier does not cost the others their digits. The last band takes all that is left.
// `magnitudes` is used up.
Scaled ScaleInBands(Launcher& l, const Tensor& x, const Tensor& magnitudes, int64_t axis,
                    int64_t count, int lowest, int highest) {
  Shape lines = x.shape;
  lines[axis] = 1;
  const Scaled bands{l.Floats(Stacked(count, x.shape)), l.Floats(Stacked(count, lines))};
  const Launcher::Scope scope(l);
  const Tensor zero = l.Constant(0);
  const Tensor is_large = l.Temporary(DataType::kBool, x.shape);
  const Tensor rest = Layer(bands.values, count - 1);
  for (int64_t band = 0; band < count; ++band) {
    const Launcher::Scope step(l);
    const Tensor values = Layer(bands.values, band);
    const Tensor scales = Largest(l, magnitudes, axis);
    FindScales(l, scales, highest, Layer(bands.roots, band));
    if (band + 1 < count) {
      const Tensor& unsorted = band == 0 ? x : rest;
      const Tensor least = l.Floats(lines);
      l.Call(ACLNN(Muls), scales, Real(std::ldexp(1.0, lowest)), least);
      l.Call(ACLNN(GeTensor), magnitudes, least, is_large);
      l.Call(ACLNN(SWhere), is_large, unsorted, zero, values);
      l.Call(ACLNN(SWhere), is_large, zero, unsorted, rest);
      l.Call(ACLNN(SWhere), is_large, zero, magnitudes, magnitudes);
    }
    l.Call(ACLNN(Div), values, scales, values);
  }
  return bands;
}

// Multiplies `sums` by the scales of both its operands.
void Unscale(Launcher& l, const Tensor& sums, const Tensor& left_roots, const Tensor& right_roots) {
  const Launcher::Scope scope(l);
  const Tensor roots = l.Floats(Broadcast(left_roots.shape, right_roots.shape));
  l.Call(ACLNN(Mul), left_roots, right_roots, roots);
  l.Call(ACLNN(Mul), sums, roots, sums);
  l.Call(ACLNN(Mul), sums, roots, sums);
}

// One operand of a product. Its lines are the left one's rows, or the right one's columns.
struct Operand {
  Scaled scaled;
  // The axis of the depth.
  int64_t axis;
};

// Brings each line's largest element near the top of float32's range. Balancing can then shrink the
// others without an underflow, and a line that is large as a whole does not sway it.
Operand Normalize(Launcher& l, const Tensor& x, int64_t axis) {
  // Balancing may double it.
  constexpr int kTopExponent = 126;
  const Tensor values = Magnitudes(l, x);
  const Tensor largest = Largest(l, values, axis);
  const Tensor roots = l.Floats(largest.shape);
  FindScales(l, largest, kTopExponent, roots);
  l.Call(ACLNN(Div), x, roots, values);
  l.Call(ACLNN(Div), values, roots, values);
  return {{values, roots}, axis};
}

// What balancing needs to know of an operand.
struct Profile {
  // With zeros for infinities and NaN, which must not affect other lines.
  Tensor magnitudes;
  // For each index of the depth, 1 if any line has a nonzero there, and otherwise 0.
  Tensor used;
  // For each index of the depth, a power of two that follows the root of its largest magnitude.
  Tensor roots;
};

Profile ProfileOf(Launcher& l, const Operand& x) {
  const Tensor magnitudes = Magnitudes(l, x.scaled.values);
  l.Call(ACLNN(SWhere), AreFinite(l, magnitudes), magnitudes, l.Constant(0), magnitudes);
  const Tensor largest = Largest(l, magnitudes, 3 - x.axis);
  const Profile profile{magnitudes, l.Floats(largest.shape), l.Floats(largest.shape)};
  l.Call(ACLNN(Sign), largest, profile.used);
  FindScales(l, largest, kHighestExponent, profile.roots);
  return profile;
}

// For each matrix, the largest element that is too small for every band of its line and that meets
// a nonzero of the other operand. It is 0 if there is none. `own.magnitudes` is used up.
Tensor Leftover(Launcher& l, const Profile& own, const Profile& other, int64_t axis) {
  const Tensor& magnitudes = own.magnitudes;
  const Tensor leftover = l.Floats({magnitudes.shape[0], 1, 1});
  const Launcher::Scope scope(l);
  const Tensor zero = l.Constant(0);
  const Tensor is_large = l.Temporary(DataType::kBool, magnitudes.shape);
  l.Call(ACLNN(Mul), magnitudes, other.used.As(own.used.shape), magnitudes);
  for (int64_t band = 0; band < kExactBands; ++band) {
    const Launcher::Scope step(l);
    const Tensor least = Largest(l, magnitudes, axis);
    l.Call(ACLNN(Muls), least, Real(std::ldexp(1.0, -kBandExponents)), least);
    l.Call(ACLNN(GeTensor), magnitudes, least, is_large);
    l.Call(ACLNN(SWhere), is_large, zero, magnitudes, magnitudes);
  }
  l.Call(ACLNN(Amax), magnitudes, Shape{1, 2}, /*keepDim=*/true, leftover);
  return leftover;
}

// Narrows the lines of both operands, and changes no finite term. Elements that meet only zeros
// become zeros. If the bands still cannot hold every element, each column of `left` is multiplied
// by a power of two, and the same row of `right` is divided by it, until the two are equally large.
// That is not done otherwise, because it can also turn a few sizes of element into many.
void Balance(Launcher& l, const Operand& left, const Operand& right) {
  const Launcher::Scope scope(l);
  const Profile a = ProfileOf(l, left);
  const Profile b = ProfileOf(l, right);
  const Tensor leftover = Leftover(l, a, b, left.axis);
  l.Call(ACLNN(Add), leftover, Leftover(l, b, a, right.axis), Real(1), leftover);
  const Tensor fits = l.Temporary(DataType::kBool, leftover.shape);
  l.Call(ACLNN(GeTensor), l.Constant(0), leftover, fits);

  const Tensor one = l.Constant(1);
  const auto rescale = [&](const Tensor& values, const Profile& own, const Profile& other) {
    const Shape& shape = own.roots.shape;
    const Tensor factors = l.Floats(shape);
    l.Call(ACLNN(Div), other.roots.As(shape), own.roots, factors);
    l.Call(ACLNN(SWhere), fits, one, factors, factors);
    l.Call(ACLNN(Mul), factors, other.used.As(shape), factors);
    l.Call(ACLNN(Mul), values, factors, values);
  };
  rescale(left.scaled.values, a, b);
  rescale(right.scaled.values, b, a);
}

// Bands of matrices, whose elements are `(high + low * kLowHalfScale) * roots * roots` to 22 bits.
// Both halves fit float16.
struct Halves {
  Tensor high;
  Tensor low;
  Tensor roots;
};

// `bands` are the two leading axes of the result, so that each band meets all of another operand's.
Halves Split(Launcher& l, const Operand& operand, const Shape& bands) {
  const Tensor& x = operand.scaled.values;
  const Tensor high = l.Floats(Stacked(kExactBands, x.shape));
  // The magnitudes are done with before the high halves are written.
  const Tensor magnitudes = high.As(x.shape);
  l.Call(ACLNN(Abs), x, magnitudes);
  const auto [low, roots] =
      ScaleInBands(l, x, magnitudes, operand.axis, kExactBands, kLowestExponent, kHighestExponent);
  l.Call(ACLNN(Mul), roots, operand.scaled.roots, roots);

  const Launcher::Scope scope(l);
  const Tensor rounded = l.Temporary(DataType::kFloat16, high.shape);
  l.Call(ACLNN(Cast), low, ACL_FLOAT16, rounded);
  l.Call(ACLNN(Cast), rounded, ACL_FLOAT, high);
  l.Call(ACLNN(Sub), low, high, Real(1), low);
  l.Call(ACLNN(Muls), low, Real(1 / kLowHalfScale), low);
  const auto arranged = [&](const Tensor& stack) {
    return stack.As({bands[0], bands[1], stack.shape[1], stack.shape[2], stack.shape[3]});
  };
  return {arranged(high), arranged(low), arranged(roots)};
}

// Is right wherever the row and the column are finite.
void MultiplyFinite(Launcher& l, const Tensor& left, const Tensor& right, const Tensor& out) {
  const Launcher::Scope scope(l);
  const Operand rows = Normalize(l, left, 2);
  const Operand columns = Normalize(l, right, 1);
  Balance(l, rows, columns);
  const Halves a = Split(l, rows, {kExactBands, 1});
  const Halves b = Split(l, columns, {1, kExactBands});
  const Tensor sums = l.Floats(Stacked(kExactBands, Stacked(kExactBands, out.shape)));
  {
    const Launcher::Scope products(l);
    const Tensor part = l.Floats(sums.shape);
    l.Call(ACLNN(Matmul), a.high, b.high, sums, kAllowLower);
    // The product of the two low halves is below float32's rounding.
    for (const auto& [first, second] : {std::pair(a.high, b.low), std::pair(a.low, b.high)}) {
      l.Call(ACLNN(Matmul), first, second, part, kAllowLower);
      l.Call(ACLNN(Add), sums, part, Real(kLowHalfScale), sums);
    }
  }
  Unscale(l, sums, a.roots, b.roots);
  l.Call(ACLNN(ReduceSum), sums.As(Stacked(kExactBands * kExactBands, out.shape)), Shape{0},
         /*keepDims=*/false, ACL_FLOAT, out);
}

// Keeps zeros, signs, infinities and NaN, and brings every other magnitude to between 1 and 257.
Tensor Outline(Launcher& l, const Tensor& x) {
  const Tensor outline = l.Floats(x.shape);
  l.Call(ACLNN(Sign), x, outline);
  l.Call(ACLNN(Add), outline, x, Real(0x1p-120), outline);
  return outline;
}

}  // namespace

void MultiplyScaled(Launcher& l, const Tensor& left, const Tensor& right, const Tensor& out) {
  const auto scale = [&](const Tensor& x, int64_t axis) {
    const Tensor magnitudes = Magnitudes(l, x);
    return Scale(l, x, Largest(l, magnitudes, axis), kHighestExponent, magnitudes);
  };
  const Scaled a = scale(left, 2);
  const Scaled b = scale(right, 1);
  l.Call(ACLNN(Matmul), a.values, b.values, out, kAllowLower);
  Unscale(l, out, a.roots, b.roots);
}

void MultiplySplit(Launcher& l, const Tensor& left, const Tensor& right, const Tensor& out) {
  MultiplyFinite(l, left, right, out);
  // An infinity's low half is NaN. The product of the outlines is finite where the true one has
  // only finite operands, and elsewhere is the true one.
  const Tensor left_outline = Outline(l, left);
  const Tensor right_outline = Outline(l, right);
  const Tensor outline = l.Floats(out.shape);
  l.Call(ACLNN(Matmul), left_outline, right_outline, outline, kAllowLower);
  l.Call(ACLNN(SWhere), AreFinite(l, Magnitudes(l, outline)), out, outline, out);
}

void ConvolveScaled(Launcher& l, const Convolver& convolve) {
  // The result is float16 too, so an input times the sum of a filter's magnitudes must fit it.
  constexpr int kHighestInput = 6;
  constexpr int kHighestFilterSum = 8;
  // A small input times a small weight must not vanish either.
  constexpr int kLowestInput = -8;

  const Tensor input = l.In(0);
  const Tensor weight = l.In(1);
  const Tensor out = l.Out();
  const int64_t batch = out.shape[0];
  const int64_t channels = out.shape[1];
  const Shape planes{batch, channels, ElementCount(out.shape) / batch / channels};

  // Axes 0 and 2 of this shape choose the output channel.
  const int64_t taps = ElementCount(weight.shape, 2, weight.shape.size());
  const int64_t groups = l.op.As<Window>().groups;
  const Tensor filters = weight.As(
      l.op.kind == OpKind::kConv ? Shape{channels, weight.shape[1], 1, taps}
                                 : Shape{groups, weight.shape[0] / groups, weight.shape[1], taps});
  const Tensor filter_magnitudes = Magnitudes(l, filters);
  const Tensor filter_sums = l.Floats({filters.shape[0], 1, filters.shape[2], 1});
  l.Call(ACLNN(ReduceSum), filter_magnitudes, Shape{1, 3}, /*keepDims=*/true, ACL_FLOAT,
         filter_sums);
  const Scaled w = Scale(l, filters, filter_sums, kHighestFilterSum, filter_magnitudes);

  // An infinity or NaN must not set the scale, or it would spoil the whole image.
  const Tensor images = input.As({batch, ElementCount(input.shape) / batch});
  const Tensor magnitudes = Magnitudes(l, images);
  l.Call(ACLNN(SWhere), AreFinite(l, magnitudes), magnitudes, l.Constant(0), magnitudes);
  const Scaled x =
      ScaleInBands(l, images, magnitudes, /*axis=*/1, /*count=*/2, kLowestInput, kHighestInput);

  const Tensor sums = l.Floats(Stacked(2, planes));
  const auto doubled = [](Shape shape) {
    shape[0] *= 2;
    return shape;
  };
  convolve(x.values.As(doubled(input.shape)), w.values.As(weight.shape),
           sums.As(doubled(out.shape)));
  Unscale(l, sums, x.roots.As({2, batch, 1, 1}), w.roots.As({channels, 1}));
  const Tensor result = out.As(planes);
  l.Call(ACLNN(Add), Layer(sums, 0), Layer(sums, 1), Real(1), result);
  if (const std::optional<Tensor> bias = l.OptionalIn(2)) {
    l.Call(ACLNN(Add), result, bias->As({channels, 1}), Real(1), result);
  }
}

}  // namespace epforge::cann
