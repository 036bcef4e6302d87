// A thread takes a few queries at a time from their scores to their results, so the scores never
// leave its cache.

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
    const float* bias =
        form_.has_bias ? frame.At<float>(op_.inputs[3]) + bias_.Locate(row * keys_) : nullptr;
    if (form_.has_mask || (bias && bias_.strides.back() == 0)) {
      Mask(frame, row, bias, line);
      softmax_(line, line, keys_, 1, nullptr);
    } else {
      softmax_(line, line, keys_, form_.scale, bias);
    }
    // They share a sum, so one is NaN only if all are.
    if (form_.zeroes_nan && line[0] != line[0]) std::fill_n(line, keys_, 0.0f);
  }

 private:
  void Mask(const Frame& frame, size_t row, const float* bias, float* line) const {
    const uint8_t* mask =
        form_.has_mask ? frame.At<uint8_t>(op_.inputs.back()) + mask_.Locate(row * keys_) : nullptr;
    for (size_t i = 0; i < keys_; ++i) {
      const float addend = bias ? bias[i * bias_.strides.back()] : 0;
      const bool is_hidden =
          mask && (mask[i * mask_.strides.back()] != 0) == form_.hides_where_true;
      line[i] =
          is_hidden ? form_.fill + (form_.adds_last ? addend : 0) : line[i] * form_.scale + addend;
    }
  }

  const Op& op_;
  const Attending form_;
  const size_t keys_;
  const View bias_;
  const View mask_;
  const decltype(VectorKernels::softmax) softmax_ = Vectors().softmax;
};

void Attention(Lowering& lowering) {
  const Op& op = lowering.op;
  Shape score_shape = lowering.InputShape(0);
  const size_t rank = score_shape.size();
  const size_t heads = ElementCount(score_shape, 0, rank - 2);
  const size_t queries = score_shape[rank - 2];
  const size_t depth = score_shape[rank - 1];
  const size_t keys = score_shape[rank - 1] = lowering.InputShape(1).back();
  const size_t width = lowering.OutputShape().back();
  const Weigher weigher(lowering, score_shape);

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
      scoring.PackTransposed(frame.At<float>(op.inputs[1]) + head * depth * keys, packed_keys);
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
