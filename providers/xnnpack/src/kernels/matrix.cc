// Matrix products.

#include <utility>

#include "kernels/rows.h"
#include "layers/layer.h"
#include "layers/product.h"

namespace epforge::xnnpack {
namespace {

// The shapes of a MatMul, with vectors as matrices.
struct Matrices {
  int64_t rows;
  int64_t depth;
  int64_t columns;
  // Which matrix of each operand makes which of the output.
  std::vector<View> batches;

  explicit Matrices(const Lowering& lowering) {
    Shape left = lowering.InputShape(0);
    Shape right = lowering.InputShape(1);
    if (left.size() == 1) left.insert(left.begin(), 1);
    if (right.size() == 1) right.push_back(1);
    rows = left[left.size() - 2];
    depth = left.back();
    columns = right.back();
    left.resize(left.size() - 2);
    right.resize(right.size() - 2);
    const Shape both = Broadcast(left, right);
    batches = {View::Broadcasting(left, both), View::Broadcasting(right, both)};
    Coalesce(batches);
  }
};

Shape Stacked(Shape batch, int64_t rows, int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

// For operands that broadcast along more axes than XNNPACK's node takes.
void MultiplyOneByOne(Lowering& lowering, const Matrices& m) {
  const Product product(m.depth, m.columns);
  lowering.scratch_bytes = product.packed_bytes();
  lowering.run = [=, &op = lowering.op](const Frame& frame) {
    const Tiling tiling(m.rows, product.tile_rows(), product.Columns(frame.scratch),
                        frame.threads.count());
    for (int64_t i = 0, count = ElementCount(m.batches[0].shape); i < count; ++i) {
      const float* a = frame.At<float>(op.inputs[0]) + m.batches[0].Locate(i) * m.rows * m.depth;
      const float* b = frame.At<float>(op.inputs[1]) + m.batches[1].Locate(i) * m.depth * m.columns;
      float* y = frame.At<float>(op.output) + i * m.rows * m.columns;
      product.PackTransposed(b, frame.scratch);
      tiling.Run(frame.threads, [&](Tile tile) { product.Multiply(tile, a, frame.scratch, y); });
    }
  };
}

void MatMul(Lowering& lowering) {
  if (lowering.layer) return lowering.layer->Lower(lowering);
  const Matrices m(lowering);
  if (m.batches[0].shape.size() + 2 > XNN_MAX_TENSOR_DIMS) return MultiplyOneByOne(lowering, m);
  lowering.define = [m, &op = lowering.op](Subgraph& subgraph) {
    EPFORGE_XNN(
        xnn_define_batch_matrix_multiply, subgraph.get(),
        subgraph.Input(op.inputs[0], Stacked(m.batches[0].SourceShape(), m.rows, m.depth)),
        subgraph.Input(op.inputs[1], Stacked(m.batches[1].SourceShape(), m.depth, m.columns)),
        subgraph.Output(op.output, Stacked(m.batches[0].shape, m.rows, m.columns)), 0);
  };
}

void Gemm(Lowering& lowering) {
  if (lowering.layer) return lowering.layer->Lower(lowering);
  lowering.define = [&graph = lowering.graph, &op = lowering.op](Subgraph& subgraph) {
    const GemmForm& form = op.As<GemmForm>();
    const Shape& shape = graph.ShapeOf(op.output);
    const auto input = [&](size_t i) {
      return subgraph.Input(op.inputs[i], graph.ShapeOf(op.inputs[i]));
    };
    const auto scaled = [&](Subgraph::Tensor tensor, const Shape& extents, const float& factor) {
      if (factor == 1) return tensor;
      const Subgraph::Tensor result = subgraph.Temporary(extents);
      subgraph.Binary(xnn_binary_multiply, tensor, subgraph.Constant(&factor, {}), result);
      return result;
    };
    Subgraph::Tensor left = input(0);
    if (form.transpose_a) {
      const Subgraph::Tensor turned =
          subgraph.Temporary({shape[0], graph.ShapeOf(op.inputs[0])[0]});
      subgraph.Transpose(std::exchange(left, turned), turned, {1, 0});
    }
    const bool adds = op.inputs.size() > 2;
    const Subgraph::Tensor output = subgraph.Output(op.output, shape);
    const Subgraph::Tensor product = adds ? subgraph.Temporary(shape) : output;
    EPFORGE_XNN(xnn_define_batch_matrix_multiply, subgraph.get(), left, input(1), product,
                form.transpose_b ? XNN_FLAG_TRANSPOSE_B : 0);
    if (!adds) return;
    subgraph.Binary(xnn_binary_add, scaled(product, shape, form.alpha),
                    scaled(input(2), graph.ShapeOf(op.inputs[2]), form.beta), output);
  };
}

// Exact, and much slower than the float product that a quantised model's pattern is fused into.
void MatMulInteger(Lowering& lowering) {
  const Graph& graph = lowering.graph;
  const Op& op = lowering.op;
  const Matrices m(lowering);
  lowering.scratch_bytes = graph.CountOf(op.inputs[1]) * sizeof(int16_t);
  lowering.run = [m, &graph, &op](const Frame& frame) {
    const auto reader = [&](ValueId id) {
      const bool is_signed = graph.TypeOf(id) == DataType::kInt8;
      return [bytes = frame.At<uint8_t>(id), is_signed,
              step = graph.CountOf(id) > 1](int64_t i) -> int {
        return is_signed ? static_cast<int8_t>(bytes[i * step]) : bytes[i * step];
      };
    };
    const auto left = reader(op.inputs[0]);
    const auto right = reader(op.inputs[1]);
    const auto left_zero = reader(op.inputs[2]);
    const auto right_zero = reader(op.inputs[3]);
    auto* centered = reinterpret_cast<int16_t*>(frame.scratch);
    for (int64_t start = 0, count = graph.CountOf(op.inputs[1]); start < count;
         start += m.columns) {
      for (int64_t j = 0; j < m.columns; ++j)
        centered[start + j] = right(start + j) - right_zero(j);
    }
    const int64_t rows = graph.CountOf(op.output) / m.columns;
    frame.threads.ForRanges(rows, m.depth * m.columns, [&](size_t begin, size_t end) {
      for (size_t i = begin; i < end; ++i) {
        const int64_t start = (m.batches[0].Locate(i / m.rows) * m.rows + i % m.rows) * m.depth;
        const int16_t* b = centered + m.batches[1].Locate(i / m.rows) * m.depth * m.columns;
        uint32_t* sums = frame.At<uint32_t>(op.output) + i * m.columns;
        std::fill_n(sums, m.columns, 0);
        for (int64_t k = 0; k < m.depth; ++k, b += m.columns) {
          const int16_t a = left(start + k) - left_zero(i % m.rows);
          for (int64_t j = 0; j < m.columns; ++j) sums[j] += a * b[j];
        }
      }
    });
  };
}

void BlockMatMul(Lowering& lowering) { lowering.layer->Lower(lowering); }

const KernelRegistration kRegistration{
    {OpKind::kBlockMatMul, DataType::kFloat, BlockMatMul},
    {OpKind::kGemm, DataType::kFloat, Gemm},
    {OpKind::kMatMul, DataType::kFloat, MatMul},
    {OpKind::kMatMulInteger, kBytes, MatMulInteger},
};

}  // namespace
}  // namespace epforge::xnnpack
