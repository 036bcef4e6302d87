#include "kernels/scaling.h"

#include <cfloat>
#include <cmath>

#include "kernels/contraction.h"
#include "kernels/copying.h"
#include "kernels/shortcuts.h"

namespace epforge::cann {
namespace {

// An exact product costs three products for each pair of bands.
constexpr int64_t kExactBands = 3;

// Where each constant begins in the block of `KeepScalingConstants`, in elements.
enum Kept : int64_t { kZero = 0, kLargest = 128, kOne = 256, kLadder = 384, kLadderRoots = 512 };
// The ladder has each band's top as a share of the first one's. Only so many of those are normal
// numbers, so a longer one is applied as two roots.
constexpr int64_t kShortLadder = 5;

Tensor KeptConstants(const Launcher& l, Kept first, Shape shape) {
  const Place block{Place::kFixed, l.chip.scaling_constants};
  return {block + first * sizeof(float), DataType::kFloat, std::move(shape)};
}

float ValueOf(Kept constant) { return constant == kZero ? 0 : constant == kOne ? 1 : FLT_MAX; }

Tensor Constant(Launcher& l, Kept constant) {
  return l.chip.scaling_constants ? KeptConstants(l, constant, {1}) : l.Constant(ValueOf(constant));
}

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
  l.Call(ACLNN(GeTensor), Constant(l, kLargest), magnitudes, finite);
  return finite;
}

Tensor Largest(Launcher& l, const Tensor& magnitudes, int64_t axis) {
  Shape shape = magnitudes.shape;
  shape[axis] = 1;
  const Tensor largest = l.Floats(shape);
  l.Call(ACLNN(Amax), magnitudes, Shape{axis}, /*keepDim=*/true, largest);
  return largest;
}

// A scale must be a normal number, also for a row of zeros or with an infinity.
void LimitBounds(Launcher& l, const Tensor& bounds) {
  l.Call(ACLNN(Clamp), bounds, Real(0x1p-110), Real(FLT_MAX), bounds);
}

// Finds for each of `bounds` the power of four that divides it to a little below 2^exponent, which
// is even and at least 4. Leaves that scale in `bounds`, and its root in `roots`. With an exponent
// above 16, only the root is sure to be in range.
void FindLimitedScales(Launcher& l, const Tensor& bounds, int exponent, const Tensor& roots) {
  l.Call(ACLNN(Sqrt), bounds, bounds);
  // The margin covers the root's error, and that float16 ends at 65,504.
  l.Call(ACLNN(Muls), bounds, Real(std::ldexp(1.001, 24 - exponent / 2)), bounds);
  // The gap from a float to the next is exactly a power of two, which Pow and Exp do not promise.
  // Adding between 0.625 and 1.25 gaps rounds to that next float.
  l.Call(ACLNN(Add), bounds, bounds, Real(0.625 * FLT_EPSILON), roots);
  l.Call(ACLNN(Sub), roots, bounds, Real(1), roots);
  l.Call(ACLNN(Mul), roots, roots, bounds);
}

void FindScales(Launcher& l, const Tensor& bounds, int exponent, const Tensor& roots) {
  LimitBounds(l, bounds);
  FindLimitedScales(l, bounds, exponent, roots);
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
  const Tensor zero = Constant(l, kZero);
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
  l.Call(ACLNN(SWhere), AreFinite(l, magnitudes), magnitudes, Constant(l, kZero), magnitudes);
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
  const Tensor zero = Constant(l, kZero);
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
  l.Call(ACLNN(GeTensor), Constant(l, kZero), leftover, fits);

  const Tensor one = Constant(l, kOne);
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

// Sorts the finite elements of each row into `count` bands. The first begins at the row's largest
// and each of the others where the last one ends, so one pass finds them all. `wild` gets the
// infinities and NaN, and zeros in the place of all else.
Scaled ScaleInSteps(Launcher& l, const Tensor& x, int64_t count, const Tensor& wild) {
  const Shape lines{count, x.shape[0], 1};
  const Scaled bands{l.Floats(Stacked(count, x.shape)), l.Floats(lines)};
  const Launcher::Scope scope(l);
  const Tensor magnitudes = Magnitudes(l, x);
  const Tensor tops = l.Floats(lines);
  const Tensor largest = Largest(l, magnitudes, 1);
  const Tensor steps =
      KeptConstants(l, count > kShortLadder ? kLadderRoots : kLadder, {count, 1, 1});
  l.Call(ACLNN(Mul), largest, steps, tops);
  if (count > kShortLadder) l.Call(ACLNN(Mul), tops, steps, tops);
  LimitBounds(l, tops);
  const Tensor is_below = l.Temporary(DataType::kBool, bands.values.shape);
  l.Call(ACLNN(GeTensor), tops, magnitudes, is_below);
  l.Call(ACLNN(SWhere), is_below, x, Constant(l, kZero), bands.values);
  l.Call(ACLNN(Sub), x, Layer(bands.values, 0), Real(1), wild);
  for (int64_t band = 0; band + 1 < count; ++band) {
    const Tensor values = Layer(bands.values, band);
    l.Call(ACLNN(Sub), values, Layer(bands.values, band + 1), Real(1), values);
  }
  FindLimitedScales(l, tops, kHighestExponent, bands.roots);
  l.Call(ACLNN(Div), bands.values, tops, bands.values);
  return bands;
}

// With the matrix's columns in bands already, each element of a row meets them as it is. So nothing
// needs to be balanced.
Tensor MultiplySplitRows(Launcher& l, const Tensor& x, const PackedMatrix& w, const Tensor& out) {
  const int64_t rows = x.shape[0];
  const Tensor wild = l.Floats(x.shape);
  const Scaled bands = ScaleInSteps(l, x, w.row_bands, wild);
  const Tensor values = bands.values.As({w.row_bands * rows, x.shape[1]});
  const Tensor high = Narrowed(l, values);
  {
    const Launcher::Scope scope(l);
    const Tensor rounded = l.Floats(values.shape);
    l.Call(ACLNN(Cast), high, ACL_FLOAT, rounded);
    l.Call(ACLNN(Sub), values, rounded, Real(1), values);
  }
  l.Call(ACLNN(Muls), values, Real(1 / kLowHalfScale), values);
  const Tensor low = Narrowed(l, values);
  const Tensor sums = MultiplyNarrow(l, high, w.high);
  // The product of the two low halves is below float32's rounding.
  for (const auto& [first, second] : {std::pair(high, *w.low), std::pair(low, w.high)}) {
    const Launcher::Scope scope(l);
    l.Call(ACLNN(Add), sums, MultiplyNarrow(l, first, second), Real(kLowHalfScale), sums);
  }
  const Tensor parts = sums.As({w.row_bands, rows, w.roots->shape[0], out.shape[1]});
  Unscale(l, parts, bands.roots.As({w.row_bands, rows, 1, 1}), *w.roots);
  const bool is_whole = sums.shape == out.shape;
  if (!is_whole) l.Call(ACLNN(ReduceSum), parts, Shape{0, 2}, /*keepDims=*/false, ACL_FLOAT, out);
  l.Call(ACLNN(Add), is_whole ? sums : out, MultiplyNarrow(l, Narrowed(l, wild), *w.signs), Real(1),
         out);
  return out;
}

Scaled ScaleLines(Launcher& l, const Tensor& x, int64_t axis) {
  const Tensor magnitudes = Magnitudes(l, x);
  return Scale(l, x, Largest(l, magnitudes, axis), kHighestExponent, magnitudes);
}

Scaled ScaleFilters(Launcher& l, const PackedFilters* packed) {
  if (packed && packed->scaled) return {*packed->scaled, *packed->roots};
  if (packed && Takes(l, Shortcut::kConvertedFilters)) return {*packed->converted, *packed->roots};
  const Tensor weight = l.In(1);
  const Tensor filters = weight.As(FiltersOf(l.op, weight.shape));
  const Tensor magnitudes = Magnitudes(l, filters);
  const Tensor sums = l.Floats({filters.shape[0], 1, filters.shape[2], 1});
  l.Call(ACLNN(ReduceSum), magnitudes, Shape{1, 3}, /*keepDims=*/true, ACL_FLOAT, sums);
  const Scaled scaled = Scale(l, filters, sums, kHighestFilterSum, magnitudes);
  return {scaled.values.As(weight.shape), scaled.roots};
}

}  // namespace

void KeepScalingConstants(Chip& chip, const Kernels::Keep& keep) {
  if (chip.scaling_constants) return;
  std::vector<float> block(kLadderRoots + kAllBands);
  for (Kept constant : {kZero, kLargest, kOne}) block[constant] = ValueOf(constant);
  for (int64_t band = 0; band < kAllBands; ++band) {
    block[kLadder + band] = std::ldexp(1.0f, -kBandExponents * band);
    block[kLadderRoots + band] = std::ldexp(1.0f, -kBandExponents / 2 * band);
  }
  chip.scaling_constants = KeepFloats(keep, block, {kLadderRoots + kAllBands}).data.offset;
}

Tensor MultiplyPacked(Launcher& l, const Tensor& rows, const PackedMatrix& matrix,
                      const Tensor& spare) {
  if (matrix.low) return MultiplySplitRows(l, rows, matrix, spare);
  if (!matrix.roots) return MultiplyNarrow(l, Narrowed(l, rows), matrix.high, spare);
  const Scaled x = ScaleLines(l, rows, 1);
  const Tensor sums = MultiplyNarrow(l, Narrowed(l, x.values), matrix.high, spare);
  Unscale(l, sums, x.roots, *matrix.roots);
  return sums;
}

int64_t BytesPerRow(const PackedMatrix& matrix) {
  const Shape& shape = matrix.high.shape;
  return (12 + 12 * matrix.row_bands) * shape[0] + (8 + 8 * matrix.row_bands) * shape[1];
}

Shape FiltersOf(const Op& op, const Shape& weight) {
  const int64_t taps = ElementCount(weight, 2, weight.size());
  const int64_t groups = op.As<Window>().groups;
  if (op.kind == OpKind::kConv) return {weight[0], weight[1], 1, taps};
  return {groups, weight[0] / groups, weight[1], taps};
}

void MultiplyScaled(Launcher& l, const Tensor& left, const Tensor& right, const Tensor& out) {
  const Scaled a = ScaleLines(l, left, 2);
  const Scaled b = ScaleLines(l, right, 1);
  MultiplyRounded(l, a.values, b.values, out);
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

void ConvolveScaled(Launcher& l, const PackedFilters* packed, const Convolver& convolve) {
  constexpr int kHighestInput = 14 - kHighestFilterSum;
  // A small input times a small weight must not vanish either.
  constexpr int kLowestInput = -8;

  const Tensor input = l.In(0);
  const Tensor out = l.Out();
  const int64_t batch = out.shape[0];
  const int64_t channels = out.shape[1];
  const Shape planes{batch, channels, ElementCount(out.shape) / batch / channels};

  const Scaled w = ScaleFilters(l, packed);

  // An infinity or NaN must not set the scale, or it would spoil the whole image.
  const Tensor images = input.As({batch, ElementCount(input.shape) / batch});
  const Tensor magnitudes = Magnitudes(l, images);
  l.Call(ACLNN(SWhere), AreFinite(l, magnitudes), magnitudes, Constant(l, kZero), magnitudes);
  const Scaled x =
      ScaleInBands(l, images, magnitudes, /*axis=*/1, /*count=*/2, kLowestInput, kHighestInput);

  const Tensor sums = l.Floats(Stacked(2, planes));
  const auto doubled = [](Shape shape) {
    shape[0] *= 2;
    return shape;
  };
  convolve(x.values.As(doubled(input.shape)), w.values, sums.As(doubled(out.shape)));
  Unscale(l, sums, x.roots.As({2, batch, 1, 1}), w.roots.As({channels, 1}));
  const Tensor result = out.As(planes);
  l.Call(ACLNN(Add), Layer(sums, 0), Layer(sums, 1), Real(1), result);
  if (const std::optional<Tensor> bias = l.OptionalIn(2)) {
    l.Call(ACLNN(Add), result, bias->As({channels, 1}), Real(1), result);
  }
}

}  // namespace epforge::cann
