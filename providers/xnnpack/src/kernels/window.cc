// Convolutions and pools, on channels-last tensors.

#include "kernels/registry.h"
#include "layers/layer.h"
#include "layers/weights.h"

namespace epforge::xnnpack {
namespace {

void CheckAxes(const Graph&, const Op& op) {
  const size_t axes = op.As<Window>().kernel.size();
  if (axes != 1 && axes != 2) Refuse("it has ", axes, " spatial axes, and XNNPACK takes 1 or 2");
}

void Convolution(Lowering& lowering) {
  if (lowering.layer) return lowering.layer->Lower(lowering);
  // XNNPACK takes only constant weights, so each run packs these anew.
  lowering.run = [&graph = lowering.graph, &op = lowering.op](const Frame& frame) {
    const void* bias = op.inputs.size() > 2 ? frame.At(op.inputs[2]) : nullptr;
    const auto layer = CreateLayer(graph, op, frame.At(op.inputs[1]), bias, /*winograd=*/false);
    Lowering packed{graph, op, layer.get(), frame.threads.count()};
    layer->Lower(packed);
    Subgraph subgraph(2);
    packed.define(subgraph);
    Runtime runtime = std::move(subgraph).Compile(frame.threads);
    runtime.Run(frame.addresses, Bytes(runtime.ScratchBytes()).data());
  };
}

struct Pool {
  Window window;
  Shape input;
  Shape output;

  explicit Pool(const Lowering& lowering)
      : window(Planar(lowering.op.As<Window>())),
        input(PlanarImage(lowering.InputShape())),
        output(PlanarImage(lowering.OutputShape())) {}

  // With ceil_mode, the last window may reach past the pad that the model gives.
  int64_t PadEnd(size_t axis) const {
    const int64_t reach = (output[axis + 1] - 1) * window.strides[axis] + window.Span(axis);
    return std::max<int64_t>(reach - window.pads_begin[axis] - input[axis + 1], 0);
  }

  // XNNPACK's average keeps the output rows near the top pad apart from those near the bottom pad,
  // and reads from wrong addresses for a row that is both.
  bool HasRowNearBothPads() const {
    const auto rows = [&](int64_t pad) -> int64_t { return CeilDivide(pad, window.strides[0]); };
    return rows(window.pads_begin[0]) + rows(PadEnd(0)) > output[1];
  }

  // XNNPACK leaves padding out of a window, and has no dilated average.
  bool SuitsXnnpack(OpKind kind) const {
    if (kind == OpKind::kAveragePool && HasRowNearBothPads()) return false;
    for (size_t axis : {0, 1}) {
      if (window.strides[axis] > window.kernel[axis] || window.dilations[axis] != 1) return false;
      if (window.count_pads && window.pads_begin[axis] + window.pads_end[axis] > 0) return false;
    }
    return ElementCount(window.kernel) > 1;
  }

  template <class T>
  void PoolPixel(const T* images, int64_t pixel, T* result, bool averages, T initial) const {
    const int64_t channels = input[3];
    const int64_t line = pixel / output[2];
    const T* image = images + line / output[1] * input[1] * input[2] * channels;
    const int64_t top = line % output[1] * window.strides[0] - window.pads_begin[0];
    const int64_t left = pixel % output[2] * window.strides[1] - window.pads_begin[1];
    std::fill_n(result, channels, initial);
    int64_t count = 0;
    for (int64_t row = top; row < top + window.Span(0); row += window.dilations[0]) {
      for (int64_t column = left; column < left + window.Span(1); column += window.dilations[1]) {
        const bool inside = row >= 0 && row < input[1] && column >= 0 && column < input[2];
        const bool in_pad =
            row < input[1] + window.pads_end[0] && column < input[2] + window.pads_end[1];
        count += window.count_pads ? in_pad : inside;
        if (!inside) continue;
        const T* x = image + (row * input[2] + column) * channels;
        for (int64_t c = 0; c < channels; ++c) {
          result[c] = averages ? result[c] + x[c] : std::max(result[c], x[c]);
        }
      }
    }
    if constexpr (std::is_floating_point_v<T>) {
      for (int64_t c = 0; averages && c < channels; ++c) result[c] /= count;
    }
  }
};

template <class T>
void PlainPool(Lowering& lowering, const Pool& pool) {
  const Op& op = lowering.op;
  const bool averages = op.kind == OpKind::kAveragePool;
  const T initial = averages ? 0 : Lowest(lowering.graph.TypeOf(op.output));
  lowering.run = [=, &op](const Frame& frame) {
    const int64_t channels = pool.input[3];
    frame.threads.ForRanges(
        ElementCount(pool.output, 0, 3), channels, [&](size_t begin, size_t end) {
          for (size_t pixel = begin; pixel < end; ++pixel) {
            T* result = frame.At<T>(op.output) + pixel * channels;
            pool.PoolPixel(frame.At<T>(op.inputs[0]), pixel, result, averages, initial);
          }
        });
  };
}

void Pooling(Lowering& lowering) {
  const Op& op = lowering.op;
  const Pool pool(lowering);
  const DataType type = lowering.graph.TypeOf(op.output);
  if (!pool.SuitsXnnpack(op.kind)) {
    if (type == DataType::kFloat) return PlainPool<float>(lowering, pool);
    return type == DataType::kInt8 ? PlainPool<int8_t>(lowering, pool)
                                   : PlainPool<uint8_t>(lowering, pool);
  }
  const Element element{type == DataType::kFloat  ? xnn_datatype_fp32
                        : type == DataType::kInt8 ? xnn_datatype_qint8
                                                  : xnn_datatype_quint8};
  lowering.define = [=, &op](Subgraph& subgraph) {
    const Window& w = pool.window;
    const Subgraph::Tensor input = subgraph.Input(op.inputs[0], pool.input, element);
    const Subgraph::Tensor output = subgraph.Output(op.output, pool.output, element);
    const Epilogue none;
    if (op.kind == OpKind::kMaxPool) {
      EPFORGE_XNN(xnn_define_max_pooling_2d, subgraph.get(), w.pads_begin[0], pool.PadEnd(1),
                  pool.PadEnd(0), w.pads_begin[1], w.kernel[0], w.kernel[1], w.strides[0],
                  w.strides[1], 1, 1, none.low, none.high, input, output, 0);
    } else {
      EPFORGE_XNN(xnn_define_average_pooling_2d, subgraph.get(), w.pads_begin[0], pool.PadEnd(1),
                  pool.PadEnd(0), w.pads_begin[1], w.kernel[0], w.kernel[1], w.strides[0],
                  w.strides[1], none.low, none.high, input, output, 0);
    }
  };
}

const KernelRegistration kRegistration{
    {OpKind::kAveragePool, DataType::kFloat, Pooling, CheckAxes},
    {OpKind::kConv, DataType::kFloat, Convolution, CheckAxes},
    {OpKind::kConvTranspose, DataType::kFloat, Convolution, CheckAxes},
    {OpKind::kMaxPool, {DataType::kFloat, kBytes}, Pooling, CheckAxes},
};

}  // namespace
}  // namespace epforge::xnnpack
