#include "layers/one_row.h"

#include "layers/product.h"
#include "simd/decoding.h"
#include "simd/kernels.h"

namespace epforge::xnnpack {
namespace {

// Calls `body(first, count)` for runs of up to `kMaxStreams` panels.
template <class Body>
void ForStreams(Threads& threads, size_t panels, size_t panel_bytes, const Body& body) {
  // Each thread gets equally many, unless that would leave a run with a single panel.
  const size_t even = RoundUp(CeilDivide(panels, kMaxStreams), threads.count());
  const size_t runs = std::max(std::min(even, panels / 2), CeilDivide(panels, kMaxStreams));
  threads.ForRanges(runs, panels * panel_bytes / runs / sizeof(float),
                    [&](size_t begin, size_t end) {
                      for (size_t run = begin; run < end; ++run) {
                        const size_t first = panels * run / runs;
                        body(first, panels * (run + 1) / runs - first);
                      }
                    });
}

}  // namespace

bool LowerOneRow(Lowering& lowering, const void* packed, size_t depth, size_t columns) {
  constexpr size_t kWidestPanel = 16;
  const Product product(depth, columns);
  const size_t panel = product.panel();
  if (!product.HasPlainPanels() || (panel != kWidestPanel && panel != 8)) return false;
  lowering.run = [=, &op = lowering.op, weights = product.Columns(packed),
                  multiply = Decoding().row_product, &vectors = Vectors()](const Frame& frame) {
    const auto run = [&](size_t first, size_t count) {
      const size_t start = first * panel;
      const size_t length = std::min(count * panel, columns - start);
      float sums[kMaxStreams * kWidestPanel];
      multiply(frame.At<float>(op.inputs[0]), depth,
               reinterpret_cast<const float*>(weights.At(start)), panel, count, sums);
      float* y = frame.At<float>(op.output) + start;
      const float low = op.epilogue.low;
      const float high = op.epilogue.high;
      op.epilogue.residual
          ? vectors.add_clamp(sums, frame.At<float>(op.inputs.back()) + start, y, length, low, high)
          : vectors.activations.clip(sums, y, length, low, high);
    };
    ForStreams(frame.threads, CeilDivide(columns, panel), panel * weights.bytes_per_column, run);
  };
  return true;
}

}  // namespace epforge::xnnpack
