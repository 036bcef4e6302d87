// A thread takes a few queries at a time from their scores to their results, so the scores never
// leave its cache.

#include "kernels/few_queries.h"
#include "kernels/rows.h"
#include "layers/product.h"
#include "simd/kernels.h"

namespace epforge::xnnpack {
namespace {

// Turns a row of scores into weights.
class Weigher {
 public:
  Weigher(const Lowering& lowering, const Shape& scores)
      : op_(lowering.op),
        form_(op_.As<Attending>()),
        keys_(scores.back()),
        bias_(View::Broadcasting(form_.has_bias ? lowering.InputShape(3) : Shape{}, scores)),
        mask_(View::Broadcasting(
            form_.has_mask ? lowering.InputShape(op_.inputs.size() - 1) : Shape{}, scores)) {}

  void Weigh(const Frame& frame, size_t row, float* line) const {
    const float* bias = BiasOf(frame, row);
    if (form_.has_mask || (bias && bias_.strides.back() == 0)) {
      Mask(frame, row, 0, keys_, line);
      softmax_(line, line, keys_, 1, nullptr);
    } else {
      softmax_(line, line, keys_, form_.scale, bias);
    }
    // They share a sum, so one is NaN only if all are.
    if (form_.zeroes_nan && line[0] != line[0]) std::fill_n(line, keys_, 0.0f);
  }

  // Gives the scores of `count` keys, from `first` on.
  void Mask(const Frame& frame, size_t row, size_t first, size_t count, float* line) const {
    const float* bias = BiasOf(frame, row);
    if (!form_.has_mask && (!bias || bias_.strides.back() == 1)) {
      for (size_t i = 0; i < count; ++i)
        line[i] = line[i] * form_.scale + (bias ? bias[first + i] : 0);
      return;
    }
    const uint8_t* mask =
        form_.has_mask ? frame.At<uint8_t>(op_.inputs.back()) + mask_.Locate(row * keys_) : nullptr;
    for (size_t i = 0, key = first; i < count; ++i, ++key) {
      const float addend = bias ? bias[key * bias_.strides.back()] : 0;
      const bool is_hidden =
          mask && (mask[key * mask_.strides.back()] != 0) == form_.hides_where_true;
      line[i] =
          is_hidden ? form_.fill + (form_.adds_last ? addend : 0) : line[i] * form_.scale + addend;
    }
  }

  size_t keys() const { return keys_; }
  bool zeroes_nan() const { return form_.zeroes_nan; }

 private:
  const float* BiasOf(const Frame& frame, size_t row) const {
    return form_.has_bias ? frame.At<float>(op_.inputs[3]) + bias_.Locate(row * keys_) : nullptr;
  }

  const Op& op_;
  const Attending form_;
  const size_t keys_;
  const View bias_;
  const View mask_;
  const decltype(VectorKernels::softmax) softmax_ = Vectors().softmax;
};

class MaskedKeys final : public Masking {
 public:
  MaskedKeys(const Weigher& weigher, const Frame& frame) : weigher_(weigher), frame_(frame) {}

  bool ZeroesNan() const override { return weigher_.zeroes_nan(); }
  std::pair<size_t, size_t> KeysOf(size_t) const override { return {0, weigher_.keys()}; }
  void Apply(size_t row, size_t first, size_t count, float* line) const override {
    weigher_.Mask(frame_, row, first, count, line);
  }

 private:
  const Weigher& weigher_;
  const Frame& frame_;
};

void Attention(Lowering& lowering) {
  const Op& op = lowering.op;
  const AttentionSizes sizes(lowering.graph, op);
  const size_t heads = sizes.groups;
  const size_t queries = sizes.RowsOfGroup();
  const size_t depth = sizes.depth;
  const size_t keys = sizes.keys;
  const size_t width = sizes.width;
  Shape score_shape = lowering.InputShape(0);
  score_shape.back() = keys;
  const Weigher weigher(lowering, score_shape);
  const bool keys_are_rows = op.As<Attending>().keys_are_rows;
  if (keys_are_rows && FewQueries::Suits(sizes)) {
    const FewQueries few(lowering);
    lowering.scratch_bytes = few.ScratchBytes(keys);
    lowering.run = [=](const Frame& frame) { few.Run(frame, MaskedKeys(weigher, frame), keys); };
    return;
  }

  const Product scoring(depth, keys);
  const Product mixing(keys, width);
  const size_t step = scoring.tile_rows();
  const size_t tiles = CeilDivide(queries, step);
  const size_t bands = std::min(tiles, CeilDivide(2 * lowering.threads, heads));
  const size_t score_bytes = RoundUp(step * keys * sizeof(float) + XNN_EXTRA_BYTES, 64);
  const size_t bytes_per_thread =
      RoundUp(scoring.packed_bytes() + mixing.packed_bytes(), 64) + score_bytes;
  lowering.scratch_bytes = std::min(lowering.threads, heads * bands) * bytes_per_thread;

  lowering.run = [=, &op](const Frame& frame) {
    frame.threads.For(heads * bands, [&](size_t task, size_t thread) {
      const size_t head = task / bands;
      const size_t band = task % bands;
      char* scratch = frame.scratch + thread * bytes_per_thread;
      auto* scores = reinterpret_cast<float*>(scratch);
      char* packed_keys = scratch + score_bytes;
      char* packed_values = packed_keys + scoring.packed_bytes();
      const float* given = frame.At<float>(op.inputs[1]) + head * depth * keys;
      keys_are_rows ? scoring.Pack(given, 0, keys, packed_keys)
                    : scoring.PackTransposed(given, packed_keys);
      mixing.PackTransposed(frame.At<float>(op.inputs[2]) + head * keys * width, packed_values);
      for (size_t tile = tiles * band / bands; tile < tiles * (band + 1) / bands; ++tile) {
        const size_t first = head * queries + tile * step;
        const size_t rows = std::min(step, queries - tile * step);
        scoring.Multiply({0, 0, rows, keys}, frame.At<float>(op.inputs[0]) + first * depth,
                         packed_keys, scores);
        for (size_t row = 0; row < rows; ++row)
          weigher.Weigh(frame, first + row, scores + row * keys);
        mixing.Multiply({0, 0, rows, width}, scores, packed_values,
                        frame.At<float>(op.output) + first * width);
      }
    });
  };
}

const KernelRegistration kRegistration{{OpKind::kAttention, DataType::kFloat, Attention}};

}  // namespace
}  // namespace epforge::xnnpack
