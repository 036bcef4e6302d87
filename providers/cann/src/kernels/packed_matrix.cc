#include "kernels/packed_matrix.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "graph/half.h"
#include "kernels/contraction.h"
#include "kernels/copying.h"
#include "kernels/scaling.h"
#include "kernels/shortcuts.h"

namespace epforge::cann {
namespace {

// A packed product is cut only along its rows.
constexpr int64_t kMaxDepth = 1 << 14;
constexpr int64_t kMaxColumns = 1 << 18;
// For a few rows, multiplying out the terms of a matrix up to this size takes fewer launches. So
// such a matrix is also kept as it is.
constexpr int64_t kMaxElementsByTerms = 1 << 22;
// With more pairs of bands, it is quicker to sort both operands in each run.
constexpr int64_t kMaxBandPairs = 12;
constexpr size_t kMaxBands = 3;

// Calls visit(row, column, element), in an order that suits the cache in both layouts.
template <class Element, class Visit>
void ForEachElement(const ConstantMatrix& matrix, const Visit& visit) {
  constexpr int64_t kStrip = 16;
  const auto* elements = static_cast<const Element*>(matrix.content);
  const int64_t strip = matrix.is_turned ? kStrip : matrix.columns;
  const int64_t row_step = matrix.is_turned ? 1 : matrix.columns;
  const int64_t column_step = matrix.is_turned ? matrix.depth : 1;
  for (int64_t first = 0; first < matrix.columns; first += strip) {
    const int64_t end = std::min(first + strip, matrix.columns);
    for (int64_t row = 0; row < matrix.depth; ++row) {
      for (int64_t column = first; column < end; ++column) {
        visit(row, column, elements[row * row_step + column * column_step]);
      }
    }
  }
}

// What is known of the magnitudes in one column.
struct Column {
  float largest = 0;
  float least = FLT_MAX;
  float least_nonzero = FLT_MAX;
  double sum = 0;
};

// A row's last band is exact to 2^-49 of its top. An output's terms add up to at least the row's
// largest element times the column's least, and what is lost must be below float32's rounding of
// that. A zero may hide any element, so then the bands must cover all of float32.
int64_t RowBandsFor(const Column& column) {
  if (column.largest == 0) return 1;
  int64_t bands = 1;
  for (double reach = 0x1p25; bands < kAllBands && column.sum > reach * column.least; ++bands) {
    reach = std::ldexp(reach, kBandExponents);
  }
  return bands;
}

struct Bands {
  // For each band and column, the exponent of its scale.
  std::vector<std::vector<int>> exponents;
  int64_t row_bands = 1;
};

double BottomOf(int exponent) { return std::ldexp(1.0, exponent + kLowestExponent); }

// Nothing if an element is not finite, or if the product would take too many bands.
std::optional<Bands> FindBands(const ConstantMatrix& matrix, Feeding feeding) {
  std::vector<Column> columns(matrix.columns);
  ForEachElement<float>(matrix, [&](int64_t, int64_t index, float element) {
    Column& column = columns[index];
    const float size = std::fabs(element);
    column.largest = std::max(column.largest, size);
    column.least = std::min(column.least, size);
    column.least_nonzero = std::min(column.least_nonzero, size == 0 ? FLT_MAX : size);
    column.sum += size;
  });
  Bands bands;
  std::vector<float> tops;
  for (const Column& column : columns) {
    if (!std::isfinite(column.sum)) return {};
    if (feeding == Feeding::kSplit)
      bands.row_bands = std::max(bands.row_bands, RowBandsFor(column));
    tops.push_back(column.largest);
  }
  std::vector<double> bottoms(columns.size(), INFINITY);
  while (bands.exponents.size() < kMaxBands) {
    std::vector<int>& exponents = bands.exponents.emplace_back();
    if (static_cast<int64_t>(bands.exponents.size()) * bands.row_bands > kMaxBandPairs) break;
    bool holds_all = true;
    for (size_t i = 0; i < columns.size(); ++i) {
      exponents.push_back(ExponentFor(tops[i], kHighestExponent));
      bottoms[i] = tops[i] == 0 ? 0 : BottomOf(exponents[i]);
      holds_all = holds_all && columns[i].least_nonzero >= bottoms[i];
      tops[i] = 0;
    }
    if (holds_all || feeding == Feeding::kScaled) return bands;
    ForEachElement<float>(matrix, [&](int64_t, int64_t column, float element) {
      const float size = std::fabs(element);
      if (size < bottoms[column]) tops[column] = std::max(tops[column], size);
    });
  }
  return {};
}

PackedMatrix PackBands(const ConstantMatrix& matrix, Feeding feeding, const Kernels::Keep& keep) {
  const Bands bands = FindBands(matrix, feeding).value();
  const int64_t count = bands.exponents.size();
  std::vector<float> roots;
  std::vector<double> factors;
  for (const std::vector<int>& band : bands.exponents) {
    for (int exponent : band) {
      roots.push_back(std::ldexp(1.0f, exponent / 2));
      factors.push_back(std::ldexp(1.0, -exponent));
    }
  }
  const Shape shape{matrix.depth, count * matrix.columns};
  std::vector<uint16_t> high(ElementCount(shape));
  std::vector<uint16_t> low(feeding == Feeding::kSplit ? high.size() : 0);
  std::vector<uint16_t> signs(count > 1 ? matrix.depth * matrix.columns : 0);
  const double bottom = BottomOf(0);
  ForEachElement<float>(matrix, [&](int64_t row, int64_t column, float element) {
    if (element == 0) return;
    int64_t place = column;
    while (place + matrix.columns < shape[1] && std::fabs(element * factors[place]) < bottom) {
      place += matrix.columns;
    }
    const float scaled = element * factors[place];
    const uint16_t rounded = high[row * shape[1] + place] = ToFloat16(scaled);
    if (!signs.empty()) signs[row * matrix.columns + column] = rounded;
    if (low.empty()) return;
    low[row * shape[1] + place] = ToFloat16((scaled - FromFloat16(rounded)) / kLowHalfScale);
  });

  PackedMatrix packed{KeepHalves(keep, high, shape)};
  packed.roots = KeepFloats(keep, roots, {count, matrix.columns});
  if (feeding != Feeding::kSplit) return packed;
  packed.low = KeepHalves(keep, low, shape);
  packed.signs = count > 1 ? KeepHalves(keep, signs, {matrix.depth, matrix.columns}) : packed.high;
  packed.row_bands = bands.row_bands;
  return packed;
}

Tensor PackRounded(const ConstantMatrix& matrix, const Kernels::Keep& keep) {
  std::vector<uint16_t> halves(matrix.depth * matrix.columns);
  ForEachElement<float>(matrix, [&](int64_t row, int64_t column, float element) {
    halves[row * matrix.columns + column] = ToFloat16(element);
  });
  return KeepHalves(keep, halves, {matrix.depth, matrix.columns});
}

// CANN's FRACTAL_NZ: strips of 16 columns, one after the other, padded with zeros.
Tensor PackBlocked(const ConstantMatrix& matrix, const Kernels::Keep& keep) {
  const Shape storage{CubesFor(matrix.columns), CubesFor(matrix.depth), kCubeSide, kCubeSide};
  const int64_t strip = ElementCount(storage, 1, storage.size());
  std::vector<uint16_t> halves(ElementCount(storage));
  ForEachElement<uint16_t>(matrix, [&](int64_t row, int64_t column, uint16_t element) {
    halves[column / kCubeSide * strip + row * kCubeSide + column % kCubeSide] = element;
  });
  Tensor blocked = KeepHalves(keep, halves, storage);
  blocked.view = View::Whole({matrix.depth, matrix.columns});
  blocked.is_blocked = true;
  return blocked;
}

}  // namespace

std::optional<Packing> PackingOfMatrix(const ConstantMatrix& matrix, const Chip& chip) {
  const int64_t depth = matrix.depth;
  const int64_t columns = matrix.columns;
  // Newer chips read a plain matrix with no further kernel.
  if (!chip.is_float16_chip() || std::min(depth, columns) < kCubeSide) return {};
  const std::string form = matrix.is_turned ? "turned matrix" : "matrix";
  if (matrix.type == DataType::kFloat16) {
    // CANN cannot cut the depth of a blocked one.
    return MayCutDepth(chip, 1, depth, columns) ? std::nullopt : std::optional(Packing{1, form});
  }
  if (matrix.type != DataType::kFloat || depth > kMaxDepth || columns > kMaxColumns) return {};
  const Feeding feeding = chip.FeedingFor(matrix.type);
  if (feeding == Feeding::kAsTheyAre) return Packing{1, form};
  if (IsThin(feeding, depth, columns) || !FindBands(matrix, feeding)) return {};
  return Packing{depth * columns > kMaxElementsByTerms, form};
}

int64_t PackMatrix(const ConstantMatrix& matrix, Chip& chip, const Kernels::Keep& keep) {
  if (matrix.type == DataType::kFloat16) {
    return Remember(chip, PackedMatrix{PackBlocked(matrix, keep)});
  }
  const Feeding feeding = chip.FeedingFor(matrix.type);
  if (feeding == Feeding::kAsTheyAre)
    return Remember(chip, PackedMatrix{PackRounded(matrix, keep)});
  KeepScalingConstants(chip, keep);
  return Remember(chip, PackBands(matrix, feeding, keep));
}

Tensor BlockedOperand(Launcher& l, const PackedMatrix& matrix) {
  if (Takes(l, Shortcut::kBlockedMatrix)) return matrix.high;
  const Shape& storage = matrix.high.shape;
  const int64_t rows = storage[1] * kCubeSide;
  const View strips{{rows, storage[0], kCubeSide}, {kCubeSide, rows * kCubeSide, 1}};
  const Tensor padded = Packed(l, matrix.high.Through(strips), DataType::kFloat16);
  const Tensor whole = padded.As({rows, storage[0] * kCubeSide});
  return Packed(l, Crop(whole, {0, 0}, matrix.high.view->shape), DataType::kFloat16);
}

}  // namespace epforge::cann
