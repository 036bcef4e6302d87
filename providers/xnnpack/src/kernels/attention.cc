// A thread takes a few queries at a time from their scores to their results, so the scores never
// leave its cache.

#include "kernels/rows.h"
#include "layers/product.h"
#include "simd/kernels.h"

namespace epforge::xnnpack {
namespace {

void Attention(Lowering& lowering) {
  const Op& op = lowering.op;
  Shape score_shape = lowering.InputShape(0);
  const size_t rank = score_shape.size();
  const size_t heads = ElementCount(score_shape, 0, rank - 2);
  const size_t queries = score_shape[rank - 2];
  const size_t depth = score_shape[rank - 1];
  const size_t keys = score_shape[rank - 1] = lowering.InputShape(1).back();
  const size_t width = lowering.OutputShape().back();
  const bool masked = op.inputs.size() > 3;
  const View mask = View::Broadcasting(masked ? lowering.InputShape(3) : Shape{}, score_shape);

  const Product scoring(depth, keys);
  const Product mixing(keys, width);
  const size_t step = scoring.tile_rows();
  const size_t tiles = CeilDivide(queries, step);
  const size_t bands = std::min(tiles, CeilDivide(2 * lowering.threads, heads));
  const size_t score_bytes = RoundUp(step * keys * sizeof(float) + XNN_EXTRA_BYTES, 64);
  const size_t bytes_per_thread =
      RoundUp(scoring.packed_bytes() + mixing.packed_bytes(), 64) + score_bytes;
  lowering.scratch_bytes = std::min(lowering.threads, heads * bands) * bytes_per_thread;

  lowering.run = [=, &op, softmax = Vectors().softmax](const Frame& frame) {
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
        for (size_t row = 0; row < rows; ++row) {
          const float* bias =
              masked ? frame.At<float>(op.inputs[3]) + mask.Locate((first + row) * keys) : nullptr;
          float* line = scores + row * keys;
          softmax(line, line, keys, op.As<Coefficients>().scale, bias);
        }
        mixing.Multiply({0, 0, rows, width}, scores, packed_values,
                        frame.At<float>(op.output) + first * width);
      }
    });
  };
}

const KernelRegistration kRegistration{{OpKind::kAttention, DataType::kFloat, Attention}};

}  // namespace
}  // namespace epforge::xnnpack
