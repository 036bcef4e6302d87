#include "kernels/causal_products.h"

#include <algorithm>
#include <cmath>

#include "kernels/contraction.h"
#include "kernels/copying.h"
#include "kernels/spans.h"
#include "ops/attention.h"

namespace epforge::cann {
namespace {

// A part of a cache is contiguous only within one matrix, so reading it where it lies takes a
// launch for each. For more matrices than this, one copy is taken to be quicker.
constexpr int64_t kMaxLaunches = 32;

class Products {
 public:
  explicit Products(Launcher& l)
      : l_(l), form_(l.op.As<Causality>()), sizes_(l.graph, l.op), ending_(EndingRows(l)) {
    const int64_t window = WindowOf(l);
    if (window > 0) read_.first = std::max<int64_t>(ending_.first + 1 - sizes_.queries - window, 0);
    // The chips that multiply in float16 scale by what they read, which must then be clean.
    const bool is_usable = l.Out().type == DataType::kFloat && window == 0 &&
                           l.chip.FeedingFor(DataType::kFloat) == Feeding::kAsTheyAre;
    const bool is_whole = ending_.first == sizes_.keys && window == 0;
    if (is_usable && !is_whole && ending_.first > 0 && sizes_.groups <= kMaxLaunches) {
      values_ = Loaded(2, ending_, AreLive(l, ending_));
      return;
    }
    std::optional<Tensor> are_live;
    if (!is_whole) are_live = AreLive(l, read_);
    // A mask replaces the scores of stale keys, but a weight of 0 does not undo a NaN value.
    keys_ = Loaded(1, read_, is_usable ? std::nullopt : are_live);
    values_ = Loaded(2, read_, are_live);
    needs_mask_ = !is_whole || sizes_.queries > 1;
    if (sizes_.queries == 1) single_mask_ = are_live;
  }

  void Attend() {
    const int64_t step =
        std::max<int64_t>(kMaxScores / read_.Count() / (sizes_.groups * sizes_.heads), 1);
    for (int64_t first = 0; first < sizes_.queries; first += step) {
      const Launcher::Scope scope(l_);
      const Rows queries{first, std::min(first + step, sizes_.queries)};
      const Tensor out = RowsOf(l_.Out(), queries);
      const bool is_direct = step >= sizes_.queries && out.type == DataType::kFloat;
      const Tensor mixed = is_direct ? l_.Out() : l_.Floats(out.Layout().shape);
      Mix(Weights(Scores(queries), queries), Grouped(mixed));
      if (!is_direct) Copy(l_, mixed, out);
    }
  }

 private:
  // Heads that share their keys make one matrix.
  Tensor Grouped(const Tensor& heads) const {
    const int64_t width = heads.shape.back();
    return heads.As({sizes_.groups, ElementCount(heads.shape) / sizes_.groups / width, width});
  }

  // Rows of a cache as float32 matrices.
  Tensor Loaded(size_t input, Rows rows, const std::optional<Tensor>& are_live) {
    const Tensor given = Packed(l_, RowsOf(l_.In(input), rows), DataType::kFloat);
    if (!are_live) return Grouped(given);
    const Tensor clean = given.data.base == Place::kTemporaries ? given : l_.Floats(given.shape);
    KeepLive(l_, *are_live, given, clean);
    return Grouped(clean);
  }

  // One of a batch of matrices, or its first rows and columns.
  static Tensor Matrix(const Tensor& batch, int64_t index, int64_t rows, int64_t columns) {
    return Crop(batch, {index, 0, 0}, {1, rows, columns});
  }

  Tensor Scores(Rows queries) {
    const float scale = form_.cap > 0 ? form_.scale / form_.cap : form_.scale;
    Tensor left = Grouped(Packed(l_, RowsOf(l_.In(0), queries), DataType::kFloat));
    // A small factor comes first, so that the product overflows no sooner. Float16 cannot overflow
    // it, and reaches the matrix unit exactly only as it is.
    const bool scales_first = std::fabs(scale) < 1 && l_.Out().type != DataType::kFloat16;
    if (scales_first) {
      const Tensor scaled = l_.Floats(left.shape);
      l_.Call(ACLNN(Muls), left, Real(scale), scaled);
      left = scaled;
    }
    const int64_t rows = left.shape[1];
    const Tensor scores = l_.Floats({sizes_.groups, rows, read_.end - read_.first});
    if (keys_) MultiplyBatches(l_, left, keys_->Turned(), scores);
    for (int64_t i = 0; !keys_ && i < sizes_.groups; ++i) {
      MultiplyBatches(l_, Matrix(left, i, rows, sizes_.depth),
                      Matrix(Grouped(l_.In(1)), i, read_.end, sizes_.depth).Turned(),
                      Matrix(scores, i, rows, read_.end));
    }
    if (!scales_first) l_.Call(ACLNN(Muls), scores, Real(scale), scores);
    if (form_.cap > 0) {
      l_.Call(ACLNN(Tanh), scores, scores);
      l_.Call(ACLNN(Muls), scores, Real(form_.cap), scores);
    }
    return scores;
  }

  Tensor Weights(const Tensor& scores, Rows queries) {
    const Shape& asking = l_.graph.ShapeOf(l_.op.inputs[0]);
    const Shape shape{asking[0], asking[1], queries.Count(), read_.Count()};
    const Shape rows{ElementCount(shape, 0, 3), shape[3]};
    std::optional<Tensor> are_seen;
    if (needs_mask_) {
      are_seen =
          single_mask_ ? single_mask_->As({shape[0], 1, 1, shape[3]}) : AreSeen(l_, queries, read_);
      l_.Call(ACLNN(SWhere), *are_seen, scores.As(shape), l_.Constant(-INFINITY), scores.As(shape));
    }
    const Tensor weights = l_.Floats(shape);
    l_.Call(ACLNN(Softmax), scores.As(rows), int64_t{1}, weights.As(rows));
    // The window of a query that is padding may have no key in it.
    if (WindowOf(l_) > 0 && sizes_.queries > 1) KeepLive(l_, *are_seen, weights, weights);
    return weights.As(scores.shape);
  }

  void Mix(const Tensor& weights, const Tensor& out) {
    if (keys_) return MultiplyBatches(l_, weights, *values_, out);
    const int64_t rows = out.shape[1];
    MultiplyBatches(l_,
                    Crop(weights, {0, 0, ending_.first}, {sizes_.groups, rows, ending_.Count()}),
                    *values_, out);
    const Tensor earlier = l_.Floats(out.shape);
    for (int64_t i = 0; i < sizes_.groups; ++i) {
      MultiplyBatches(l_, Matrix(weights, i, rows, ending_.first),
                      Matrix(Grouped(l_.In(2)), i, ending_.first, sizes_.width),
                      Matrix(earlier, i, rows, sizes_.width));
    }
    l_.Call(ACLNN(Add), out, earlier, Real(1), out);
  }

  Launcher& l_;
  const Causality& form_;
  const AttentionSizes sizes_;
  const Rows ending_;
  Rows read_{0, ending_.end};
  // Without `keys_` the caches are read where they lie, and `values_` has only the ending rows.
  std::optional<Tensor> keys_;
  std::optional<Tensor> values_;
  bool needs_mask_ = true;
  // A single query sees just the live rows.
  std::optional<Tensor> single_mask_;
};

}  // namespace

void AttendByProducts(Launcher& l) { Products(l).Attend(); }

}  // namespace epforge::cann
