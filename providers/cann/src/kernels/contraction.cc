#include "kernels/contraction.h"

#include <algorithm>

#include "kernels/copying.h"
#include "kernels/scaling.h"
#include "kernels/shortcuts.h"

namespace epforge::cann {
namespace {

// The most terms that are multiplied out at a time.
constexpr int64_t kMaxTerms = 1 << 22;
// Of the temporaries for one tile of a product with a packed matrix.
constexpr int64_t kMaxTileBytes = 160 << 20;

int64_t TermsPerElement(Feeding feeding) { return feeding == Feeding::kSplit ? 32 : 5; }

// The extents of a product of [batch, rows, depth] and [batch, depth, columns].
struct Sizes {
  int64_t batch;
  int64_t rows;
  int64_t depth;
  int64_t columns;

  // In floating point, as the terms of a whole product may be too many for an integer.
  double Terms() const { return static_cast<double>(batch) * rows * depth * columns; }
  int64_t Operands() const { return batch * (rows + columns) * depth; }
  int64_t Results() const { return batch * rows * columns; }
  int64_t Elements() const { return Operands() + Results(); }
};

// A way to multiply tiles.
struct Method {
  void (*multiply)(Launcher&, const Tensor& left, const Tensor& right, const Tensor& out);
  // No operand or result of a tile has more elements than the square of this.
  int64_t side;
};

// Needs no matrix unit, and is float32's own arithmetic on every chip.
void MultiplyTerms(Launcher& l, const Tensor& left, const Tensor& right, const Tensor& out) {
  const int64_t batch = out.shape[0];
  const int64_t rows = out.shape[1];
  const int64_t depth = left.shape[2];
  const int64_t columns = out.shape[2];
  const Tensor terms = l.Floats({batch, rows, depth, columns});
  l.Call(ACLNN(Mul), left.As({batch, rows, depth, 1}), right.As({batch, 1, depth, columns}), terms);
  l.Call(ACLNN(ReduceSum), terms, Shape{2}, /*keepDims=*/false, ACL_FLOAT, out);
}

void MultiplyAsTheyAre(Launcher& l, const Tensor& left, const Tensor& right, const Tensor& out) {
  // Operands that were float16 lose nothing in a lower precision.
  const bool were_float16 = l.Out().type == DataType::kFloat16 && out.type == DataType::kFloat;
  if (l.chip.is_float16_chip() && out.type == DataType::kFloat) {
    return MultiplyRounded(l, left, right, out);
  }
  l.Call(ACLNN(Matmul), left, right, out, were_float16 ? kAllowLower : l.chip.MathFor(out.type));
}

constexpr Method kByTerms{MultiplyTerms, 1024};
constexpr Method kAsTheyAre{MultiplyAsTheyAre, 2048};
constexpr Method kScaled{MultiplyScaled, 2048};
constexpr Method kSplit{MultiplySplit, 1024};

const Method& ChooseMethod(Feeding feeding, const Sizes& sizes) {
  if (feeding == Feeding::kAsTheyAre) return kAsTheyAre;
  if (IsQuickerByTerms(feeding, sizes.Terms(), sizes.Elements())) return kByTerms;
  return feeding == Feeding::kSplit ? kSplit : kScaled;
}

// A cube, stretched along the axes that have room because others are short.
Sizes ChooseTile(const Method& method, const Sizes& whole) {
  const int64_t area = method.side * method.side;
  Sizes tile{1, std::min(whole.rows, method.side), std::min(whole.depth, method.side), 1};
  tile.columns = std::min(whole.columns, area / std::max(tile.rows, tile.depth));
  tile.rows = std::min(whole.rows, area / std::max(tile.depth, tile.columns));
  tile.depth = std::min(whole.depth, area / std::max(tile.rows, tile.columns));
  const int64_t left = tile.rows * tile.depth;
  const int64_t largest = std::max({left, tile.depth * tile.columns, tile.rows * tile.columns});
  tile.batch = std::min(whole.batch, area / largest);
  if (&method == &kByTerms) {
    tile.columns = std::min(tile.columns, kMaxTerms / left);
    tile.batch = std::min(tile.batch, kMaxTerms / (left * tile.columns));
  }
  return tile;
}

// The extents of a box in `shape` that has at most `count` elements.
Shape BoxOf(Shape shape, int64_t count) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    shape[axis] = std::min(shape[axis], count);
    count /= shape[axis];
  }
  return shape;
}

Shape Part(const Shape& shape, size_t begin, size_t end) {
  return Shape(shape.begin() + begin, shape.begin() + end);
}

Shape Join(Shape first, const Shape& second, const Shape& third) {
  first.insert(first.end(), second.begin(), second.end());
  first.insert(first.end(), third.begin(), third.end());
  return first;
}

// A box in the batch, the rows, the depth or the columns.
struct Box {
  Shape starts;
  Shape extents;

  Box Axes(size_t begin, size_t end) const {
    return {Part(starts, begin, end), Part(extents, begin, end)};
  }
  int64_t Count() const { return ElementCount(extents); }
};

// A tile as a contiguous batch of float32 matrices.
Tensor Load(Launcher& l, const Tensor& tensor, const Box& batch, const Box& rows,
            const Box& columns) {
  const Tensor tile = Crop(tensor, Join(batch.starts, rows.starts, columns.starts),
                           Join(batch.extents, rows.extents, columns.extents));
  return Packed(l, tile, DataType::kFloat).As({batch.Count(), rows.Count(), columns.Count()});
}

// Where a tile's float32 sums go: straight to the output if they can.
Tensor PlaceOfSums(Launcher& l, const Contraction& product, const Box& box, Shape shape) {
  const std::optional<Tensor> run = RunOf(Crop(product.out, box.starts, box.extents));
  const bool is_read = product.addend && product.addend->data.base == product.out.data.base;
  return run && run->type == DataType::kFloat && !is_read ? run->As(shape) : l.Floats(shape);
}

// Takes the sums to the output, by way of `place`.
void Finish(Launcher& l, const Contraction& product, const Box& box, Tensor sums,
            const Tensor& place) {
  if (product.alpha != 1) {
    l.Call(ACLNN(Muls), sums, Real(product.alpha), place);
    sums = place;
  }
  if (product.addend) {
    // A bias is not repeated first.
    std::vector<View> views{Crop(*product.addend, box.starts, box.extents).Layout()};
    Coalesce(views);
    const Shape shape = views[0].shape;
    if (shape.size() <= kMaxRank) views[0].shape = views[0].SourceShape();
    const Tensor addend = Packed(l, product.addend->Through(views[0]), DataType::kFloat);
    const auto shaped = [&](const Tensor& tensor, const Shape& extents) {
      return shape.size() <= kMaxRank ? tensor.As(extents) : tensor.Flat();
    };
    l.Call(ACLNN(Add), shaped(sums, shape), shaped(addend, addend.shape), Real(product.beta),
           shaped(place, shape));
    sums = place;
  }
  const Tensor target = Crop(product.out, box.starts, box.extents);
  const std::optional<Tensor> run = RunOf(target);
  const bool is_there =
      run && run->data.base == sums.data.base && run->data.offset == sums.data.offset;
  if (!is_there) Copy(l, sums.As(box.extents), target);
}

void ContractPacked(Launcher& l, const Contraction& product, const Shape& all_rows,
                    const Shape& all_depth, const Shape& all_columns) {
  const int64_t most = kMaxTileBytes / BytesPerRow(*product.packed) / kCubeSide * kCubeSide;
  const Shape tile = Join({}, BoxOf(all_rows, std::max(most, kCubeSide)), all_columns);
  ForEachBox(Join({}, all_rows, all_columns), tile, [&](const Shape& starts, const Shape& extents) {
    const Launcher::Scope scope(l);
    const Box box{starts, extents};
    const Box rows = box.Axes(0, all_rows.size());
    const Tensor place = PlaceOfSums(l, product, box, {rows.Count(), ElementCount(all_columns)});
    const Tensor left = Load(l, product.left, {}, rows, {Shape(all_depth.size()), all_depth});
    const Tensor matrix = left.As(Part(left.shape, 1, 3));
    Finish(l, product, box, MultiplyPacked(l, matrix, *product.packed, place), place);
  });
}

}  // namespace

void Contract(Launcher& l, const Contraction& product) {
  const Shape left = product.left.Layout().shape;
  const Shape out = product.out.Layout().shape;
  const size_t first_row = product.batch_axes;
  const size_t first_column = first_row + product.row_axes;
  const Shape all_batches = Part(out, 0, first_row);
  const Shape all_rows = Part(out, first_row, first_column);
  const Shape all_depth = Part(left, first_column, left.size());
  const Shape all_columns = Part(out, first_column, out.size());

  const Sizes whole{ElementCount(all_batches), ElementCount(all_rows), ElementCount(all_depth),
                    ElementCount(all_columns)};
  const Method& method = ChooseMethod(l.chip.FeedingFor(l.Out().type), whole);
  if (product.packed && (&method != &kByTerms || l.op.packed.Has(1))) {
    return ContractPacked(l, product, all_rows, all_depth, all_columns);
  }
  const Sizes tile = ChooseTile(method, whole);

  const auto compute = [&](const Shape& starts, const Shape& extents) {
    const Launcher::Scope scope(l);
    const Box box{starts, extents};
    const Box batch = box.Axes(0, first_row);
    const Box rows = box.Axes(first_row, first_column);
    const Box columns = box.Axes(first_column, out.size());
    const Tensor sums =
        PlaceOfSums(l, product, box, {batch.Count(), rows.Count(), columns.Count()});
    bool is_first = true;
    ForEachBox(all_depth, BoxOf(all_depth, tile.depth), [&](const Shape& from, const Shape& count) {
      const Launcher::Scope step(l);
      const Box depth{from, count};
      const Tensor left_tile = Load(l, product.left, batch, rows, depth);
      const Tensor right_tile = Load(l, product.right, batch, depth, columns);
      const Tensor part = is_first ? sums : l.Floats(sums.shape);
      method.multiply(l, left_tile, right_tile, part);
      if (!is_first) l.Call(ACLNN(Add), sums, part, Real(1), sums);
      is_first = false;
    });
    Finish(l, product, box, sums, sums);
  };
  ForEachBox(out,
             Join(BoxOf(all_batches, tile.batch), BoxOf(all_rows, tile.rows),
                  BoxOf(all_columns, tile.columns)),
             compute);
}

void MultiplyBatches(Launcher& l, const Tensor& left, const Tensor& right, const Tensor& out) {
  if (l.chip.FeedingFor(l.Out().type) != Feeding::kAsTheyAre) {
    return Contract(l, {left, right, out, /*batch_axes=*/1});
  }
  // CANN copies a turned operand that is a batch of one.
  const auto matrices = [](const Tensor& batch) {
    const View view = batch.Layout();
    if (view.shape[0] > 1) return batch;
    return batch.Through({Part(view.shape, 1, 3), Part(view.strides, 1, 3), view.offset});
  };
  MultiplyAsTheyAre(l, matrices(left), matrices(right), matrices(out));
}

void MultiplyRounded(Launcher& l, const Tensor& left, const Tensor& right, const Tensor& out) {
  const auto is_whole = [](const Tensor& matrices) {
    const Shape shape = matrices.Layout().shape;
    return shape.back() % kCubeSide == 0 && shape.end()[-2] % kCubeSide == 0;
  };
  if (!is_whole(left) || !is_whole(right) || !Takes(l, Shortcut::kFloatSums)) {
    return l.Call(ACLNN(Matmul), left, right, out, kAllowLower);
  }
  // CANN looks at the types before its own casts, and would convert all three layouts.
  const Launcher::Scope scope(l);
  const auto narrow = [&](const Tensor& matrices) {
    if (matrices.Layout().strides.back() == 1) return Packed(l, matrices, DataType::kFloat16);
    return Packed(l, matrices.Turned(), DataType::kFloat16).Turned();
  };
  const Tensor narrow_left = narrow(left);
  l.Call(ACLNN(Matmul), narrow_left, narrow(right), out, kAllowLower);
}

Tensor Narrowed(Launcher& l, const Tensor& rows) {
  const Shape room{CubesFor(rows.shape[0]) * kCubeSide, rows.shape[1]};
  const Tensor narrow = l.Temporary(DataType::kFloat16, room).As(rows.shape);
  l.Call(ACLNN(Cast), rows, ACL_FLOAT16, narrow);
  return narrow;
}

Tensor MultiplyNarrow(Launcher& l, const Tensor& rows, const Tensor& matrix,
                      const std::optional<Tensor>& spare) {
  const Shape shape{rows.shape[0], matrix.shape[1]};
  if (!Takes(l, Shortcut::kFloatSums)) {
    const Tensor sums = spare ? *spare : l.Floats(shape);
    const Launcher::Scope scope(l);
    const Tensor left = Packed(l, rows, DataType::kFloat);
    l.Call(ACLNN(Matmul), left, Packed(l, matrix, DataType::kFloat), sums, kAllowLower);
    return sums;
  }
  // Whatever the further rows hold, it reaches only further rows of the result.
  const int64_t padded = CubesFor(shape[0]) * kCubeSide;
  const Tensor sums = spare && padded == shape[0] ? *spare : l.Floats({padded, shape[1]});
  l.Call(ACLNN(Matmul), rows.As({padded, rows.shape[1]}), matrix, sums, kAllowLower);
  return sums.As(shape);
}

bool MayCutDepth(const Chip& chip, int64_t rows, int64_t depth, int64_t columns) {
  return chip.is_float16_chip() && depth >= 8 * std::max(rows, columns);
}

bool IsThin(Feeding feeding, int64_t depth, int64_t columns) {
  return depth * columns < TermsPerElement(feeding) * (depth + columns);
}

// The figures come from counting passes and launches. No device has timed them.
bool IsQuickerByTerms(Feeding feeding, double terms, double elements) {
  constexpr double kTermsForLaunches = 1 << 20;
  return terms <= TermsPerElement(feeding) * elements + kTermsForLaunches;
}

std::vector<const char*> ContractionNeeds(std::vector<const char*> others) {
  others.insert(others.end(), {"Abs", "Add", "Amax", "Cast", "Clamp", "Div", "GeTensor", "Matmul",
                               "Mul", "Muls", "ReduceSum", "SWhere", "Sign", "Sqrt", "Sub"});
  return others;
}

}  // namespace epforge::cann
