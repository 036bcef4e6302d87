// XNNPACK's node would give a row with a NaN ordinary bytes, and so ordinary results.

#include "layers/dynamic.h"

#include <cmath>

#include "layers/product.h"
#include "simd/kernels.h"
#include "xnnpack/config.h"

namespace epforge::xnnpack {

void LowerDynamicProduct(Lowering& lowering, const void* packed, size_t depth, size_t columns) {
  using RowParameters = xnn_qd8_quantization_params;
  const Op& op = lowering.op;
  const xnn_gemm_config& config = *xnn_init_qd8_f32_qc8w_gemm_config();
  const size_t rows = lowering.graph.CountOf(op.output) / columns;
  // Beside its weights, a column has their sum, their scale and its bias.
  const size_t column_bytes =
      RoundUp(depth, 1 << (config.log2_kr + config.log2_sr)) + 3 * sizeof(float);
  const PackedColumns weights{packed, columns, column_bytes, config.nr, /*integers=*/true};
  const Tiling tiling(rows, config.mr, weights, lowering.threads);
  // A microkernel reads a whole tile's parameters, and past the end of its last row.
  constexpr size_t kCacheLine = 64;
  const size_t parameter_bytes = RoundUp((rows + config.mr) * sizeof(RowParameters), kCacheLine);
  lowering.scratch_bytes = parameter_bytes + rows * depth + kCacheLine;

  lowering.run = [=, &op, &config, quantize = Vectors().quantize_row](const Frame& frame) {
    auto* parameters = reinterpret_cast<RowParameters*>(frame.scratch);
    auto* bytes = reinterpret_cast<int8_t*>(frame.scratch + parameter_bytes);
    frame.threads.ForRanges(rows, depth, [&](size_t begin, size_t end) {
      for (size_t row = begin; row < end; ++row) {
        const RowQuantization chosen =
            quantize(frame.At<float>(op.inputs[0]) + row * depth, bytes + row * depth, depth);
        parameters[row] = {chosen.zero_point, chosen.scale};
      }
    });
    xnn_f32_minmax_params bounds;
    config.init.f32(&bounds, op.epilogue.low, op.epilogue.high);
    tiling.Run(frame.threads, [&](Tile tile) {
      float* output = frame.At<float>(op.output) + tile.row * columns + tile.column;
      MicrokernelFor(config.minmax.dqgemm, tile.rows)(
          tile.rows, tile.columns, depth, bytes + tile.row * depth, depth, weights.At(tile.column),
          output, columns * sizeof(float), config.nr * sizeof(float), &bounds,
          parameters + tile.row);
      // Some microkernels clamp a NaN to their lower bound.
      for (size_t row = 0; row < tile.rows; ++row) {
        if (std::isnan(parameters[tile.row + row].inv_scale)) {
          std::fill_n(output + row * columns, tile.columns, NAN);
        }
      }
    });
  };
}

}  // namespace epforge::xnnpack
