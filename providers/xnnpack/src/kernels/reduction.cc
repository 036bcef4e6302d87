// Reductions, ArgMax and ArgMin.

#include <numeric>

#include "kernels/rows.h"

namespace epforge::xnnpack {
namespace {

// The input, and the output with the reduced axes broadcast.
Rows Reducing(const Lowering& lowering) {
  const Shape& shape = lowering.InputShape();
  Shape kept = shape;
  for (int64_t axis : lowering.op.As<Axes>().axes) kept[axis] = 1;
  return Rows({View::Whole(shape), View::Broadcasting(kept, shape)});
}

template <class Combine>
void Accumulate(Lowering& lowering, Number initial, Combine combine) {
  const Graph& graph = lowering.graph;
  const Op& op = lowering.op;
  WithType(graph.TypeOf(op.output), [&](auto zero) {
    using T = decltype(zero);
    lowering.run = [=, &graph, &op, rows = Reducing(lowering)](const Frame& frame) {
      std::fill_n(frame.At<T>(op.output), graph.CountOf(op.output), static_cast<T>(initial));
      rows.Visit(0, graph.CountOf(op.inputs[0]), [&](const Row row) {
        const T* x = frame.At<T>(op.inputs[0]) + row.starts[0];
        T* y = frame.At<T>(op.output) + row.starts[1];
        if (row.strides[1] == 0) {
          *y = std::accumulate(x, x + row.length, *y, combine);
        } else {
          std::transform(y, y + row.length, x, y, combine);
        }
      });
    };
  });
}

void SumInDoubles(Lowering& lowering) {
  const Op& op = lowering.op;
  const int64_t inputs = lowering.graph.CountOf(op.inputs[0]);
  const int64_t outputs = lowering.graph.CountOf(op.output);
  const double divisor = op.kind == OpKind::kReduceMean ? inputs / outputs : 1;
  lowering.scratch_bytes = outputs * sizeof(double);
  lowering.run = [=, &op, rows = Reducing(lowering)](const Frame& frame) {
    auto* sums = reinterpret_cast<double*>(frame.scratch);
    std::fill_n(sums, outputs, 0);
    rows.Visit(0, inputs, [&](const Row row) {
      const float* x = frame.At<float>(op.inputs[0]) + row.starts[0];
      double* y = sums + row.starts[1];
      if (row.strides[1] == 0) {
        *y += std::reduce(x, x + row.length, 0.0, std::plus<double>());
      } else {
        std::transform(y, y + row.length, x, y, std::plus<>());
      }
    });
    std::transform(sums, sums + outputs, frame.At<float>(op.output),
                   [=](double sum) { return sum / divisor; });
  };
}

void FloatSum(Lowering& lowering) {
  const Op& op = lowering.op;
  const View view = Reducing(lowering).views()[1];
  // XNNPACK adds the terms to one float, or to one in each lane, and so the rounding grows with
  // them.
  constexpr int64_t kMaxTermsInFloat = 1 << 14;
  const int64_t terms = lowering.graph.CountOf(op.inputs[0]) / lowering.graph.CountOf(op.output);
  if (view.shape.size() > XNN_MAX_TENSOR_DIMS || terms > kMaxTermsInFloat) {
    return SumInDoubles(lowering);
  }
  const auto kind = op.kind == OpKind::kReduceMean ? xnn_reduce_mean : xnn_reduce_sum;
  lowering.define = [=, &op](Subgraph& subgraph) {
    Sizes axes;
    for (size_t axis = 0; axis < view.shape.size(); ++axis) {
      if (view.strides[axis] == 0) axes.push_back(axis);
    }
    EPFORGE_XNN(xnn_define_static_reduce, subgraph.get(), kind, axes.size(), axes.data(),
                subgraph.Input(op.inputs[0], view.shape),
                subgraph.Output(op.output, view.SourceShape()), XNN_FLAG_KEEP_DIMS);
  };
}

void Sum(Lowering& lowering) {
  if (lowering.graph.TypeOf(lowering.op.output) == DataType::kFloat) return FloatSum(lowering);
  Accumulate(lowering, 0, [](auto a, auto b) -> decltype(a) { return uint64_t(a) + uint64_t(b); });
}

template <class Wins, Number (*kInitial)(DataType)>
void Extreme(Lowering& lowering) {
  Accumulate(lowering, kInitial(lowering.graph.TypeOf(lowering.op.output)),
             [](auto a, auto b) { return Wins()(b, a) || b != b ? b : a; });
}

template <class Wins>
void ArgExtreme(Lowering& lowering) {
  const Op& op = lowering.op;
  const Sizes around = SizesOf(AroundAxis(lowering.InputShape(), op.As<Axis>().axis));
  WithType(lowering.graph.TypeOf(op.inputs[0]), [&](auto zero) {
    lowering.run = [&op, outer = around[0], extent = around[1],
                    inner = around[2]](const Frame& frame) {
      frame.threads.ForRanges(outer * inner, extent, [&](size_t begin, size_t end) {
        for (size_t i = begin; i < end; ++i) {
          const auto* x =
              frame.At<decltype(zero)>(op.inputs[0]) + i / inner * extent * inner + i % inner;
          size_t best = 0;
          // The first NaN wins.
          for (size_t k = 1; k < extent && x[best * inner] == x[best * inner]; ++k) {
            const auto next = x[k * inner];
            best = Wins()(next, x[best * inner]) || next != next ? k : best;
          }
          frame.At<int64_t>(op.output)[i] = best;
        }
      });
    };
  });
}

const KernelRegistration kRegistration{
    {OpKind::kArgMax, kNumbers, ArgExtreme<std::greater<>>},
    {OpKind::kArgMin, kNumbers, ArgExtreme<std::less<>>},
    {OpKind::kReduceMax, kValues, Extreme<std::greater<>, Lowest>},
    {OpKind::kReduceMean, DataType::kFloat, Sum},
    {OpKind::kReduceMin, kValues, Extreme<std::less<>, Highest>},
    {OpKind::kReduceSum, {DataType::kFloat, kIndices}, Sum},
};

}  // namespace
}  // namespace epforge::xnnpack
