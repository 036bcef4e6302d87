// Convolutions and pools, on channels-last tensors.

#include <limits>

#include "kernels/registry.h"
#include "layers/layer.h"
#include "layers/weights.h"
#include "sliding.h"

namespace epforge::xnnpack {
namespace {

void CheckAxes(const Graph&, const Op& op) {
  const size_t axes = op.As<Window>().kernel.size();
  if (axes != 1 && axes != 2) {
    Refuse(Cause::kShape, "it has ", axes, " spatial axes, and XNNPACK takes 1 or 2");
  }
}

void Convolution(Lowering& lowering) {
  if (lowering.layer) return lowering.layer->Lower(lowering);
  // XNNPACK takes only constant weights, so each run packs these anew.
  lowering.run = [&graph = lowering.graph, &op = lowering.op](const Frame& frame) {
    const void* bias = op.inputs.size() > 2 ? frame.At(op.inputs[2]) : nullptr;
    const auto layer = CreateLayer(graph, op, frame.At(op.inputs[1]), bias, /*winograd=*/false);
    Lowering packed{graph, op, layer.get(), frame.threads.count()};
    layer->Lower(packed);
    if (packed.run) {
      return packed.run({frame.addresses, frame.threads, Bytes(packed.scratch_bytes).data()});
    }
    Subgraph subgraph(2);
    packed.define(subgraph);
    Runtime runtime = std::move(subgraph).Compile(frame.threads);
    runtime.Run(frame.addresses, Bytes(runtime.ScratchBytes()).data());
  };
}

template <class Body>
void Slide(Lowering& lowering, Body body) {
  const Sliding sliding(lowering, nullptr);
  lowering.scratch_bytes = sliding.scratch_bytes();
  lowering.run = [=](const Frame& frame) { sliding.Run(frame, body); };
}

void AveragePool(Lowering& lowering) {
  const bool count_pads = lowering.op.As<Window>().count_pads;
  Slide(lowering, [=, average = Vectors().average_pool](const WindowRun& run, size_t padded_taps) {
    // A window that meets only pads gives 0.
    average(run, std::max<size_t>(count_pads ? padded_taps : run.count, 1));
  });
}

template <class Byte>
void PoolBytes(const WindowRun& run, size_t) {
  const size_t channels = run.channels;
  Byte* y = static_cast<Byte*>(run.output);
  for (size_t pixel = 0; pixel < run.pixels; ++pixel, y += channels) {
    std::fill_n(y, channels, std::numeric_limits<Byte>::lowest());
    for (const Tap* tap = run.taps; tap < run.taps + run.count; ++tap) {
      const Byte* x = static_cast<const Byte*>(tap->start) + pixel * tap->step;
      for (size_t c = 0; c < channels; ++c) y[c] = std::max(y[c], x[c]);
    }
  }
}

// XNNPACK's node is faster, for the windows that it takes. False for the others.
bool PoolBytesInNode(Lowering& lowering, Element element) {
  const Window w = Planar(lowering.op.As<Window>());
  const Shape input = PlanarImage(lowering.InputShape());
  const Shape output = PlanarImage(lowering.OutputShape());
  Shape pads_end;
  for (size_t axis : {0, 1}) {
    const int64_t extent = input[axis + 1];
    const int64_t kernel = w.kernel[axis];
    if (w.strides[axis] > kernel || kernel > extent || w.dilations[axis] != 1) return false;
    // With ceil_mode, the last window may reach past the pad that the model gives.
    const int64_t reach = (output[axis + 1] - 1) * w.strides[axis] + kernel;
    pads_end.push_back(std::max<int64_t>(reach - w.pads_begin[axis] - extent, 0));
  }
  // It keeps a pointer for each tap of each window.
  constexpr int64_t kMaxTaps = 256;
  if (const int64_t taps = ElementCount(w.kernel); taps == 1 || taps > kMaxTaps) return false;
  lowering.define = [=, &op = lowering.op](Subgraph& subgraph) {
    const Epilogue none;
    EPFORGE_XNN(xnn_define_max_pooling_2d, subgraph.get(), w.pads_begin[0], pads_end[1],
                pads_end[0], w.pads_begin[1], w.kernel[0], w.kernel[1], w.strides[0], w.strides[1],
                1, 1, none.low, none.high, subgraph.Input(op.inputs[0], input, element),
                subgraph.Output(op.output, output, element), 0);
  };
  return true;
}

void MaxPool(Lowering& lowering) {
  const DataType type = lowering.graph.TypeOf(lowering.op.output);
  if (type == DataType::kFloat) {
    return Slide(lowering,
                 [pool = Vectors().max_pool](const WindowRun& run, size_t) { pool(run); });
  }
  const bool is_signed = type == DataType::kInt8;
  if (PoolBytesInNode(lowering, {is_signed ? xnn_datatype_qint8 : xnn_datatype_quint8})) return;
  Slide(lowering, is_signed ? PoolBytes<int8_t> : PoolBytes<uint8_t>);
}

const KernelRegistration kRegistration{
    {OpKind::kAveragePool, DataType::kFloat, AveragePool, CheckAxes},
    {OpKind::kConv, DataType::kFloat, Convolution, CheckAxes},
    {OpKind::kConvTranspose, DataType::kFloat, Convolution, CheckAxes},
    {OpKind::kMaxPool, {DataType::kFloat, kBytes}, MaxPool, CheckAxes},
};

}  // namespace
}  // namespace epforge::xnnpack
