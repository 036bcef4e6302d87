// Conversions between float and integers that no fused operation has absorbed.

#include "kernels/rows.h"
#include "layers/dynamic.h"
#include "simd/kernels.h"

namespace epforge::xnnpack {
namespace {

int LowestByte(DataType type) { return type == DataType::kInt8 ? -128 : 0; }

int64_t ZeroPointAt(const void* data, DataType type, int64_t index) {
  if (type == DataType::kInt32) return static_cast<const int32_t*>(data)[index];
  const uint8_t byte = static_cast<const uint8_t*>(data)[index];
  return type == DataType::kInt8 ? static_cast<int8_t>(byte) : byte;
}

// Calls `convert(frame, start, count, scale, zero_point)` for stretches that share those two.
template <class Convert>
void ForStretches(Lowering& lowering, Convert convert) {
  const Op& op = lowering.op;
  const Shape& shape = lowering.InputShape();
  std::vector<View> views{View::Whole(shape)};
  for (size_t input : {1, 2}) {
    Shape along(shape.size(), 1);
    const int64_t count = lowering.graph.CountOf(op.inputs[input]);
    if (count > 1) along[op.As<Axis>().axis] = count;
    views.push_back(View::Broadcasting(along, shape));
  }
  lowering.run = [=, &op, rows = Rows(views),
                  type = lowering.graph.TypeOf(op.inputs[2])](const Frame& frame) {
    rows.Spread(frame.threads, [&](const Row& row) {
      const int64_t step = row.strides[1] == 0 && row.strides[2] == 0 ? row.length : 1;
      for (int64_t i = 0; i < row.length; i += step) {
        const float scale = frame.At<float>(op.inputs[1])[row.starts[1] + i * row.strides[1]];
        convert(frame, row.starts[0] + i, step, scale,
                ZeroPointAt(frame.At(op.inputs[2]), type, row.starts[2] + i * row.strides[2]));
      }
    });
  };
}

void Quantize(Lowering& lowering) {
  const Op& op = lowering.op;
  const int lowest = LowestByte(lowering.graph.TypeOf(op.output));
  ForStretches(lowering,
               [=, &op, loop = Vectors().quantize](const Frame& frame, int64_t start, int64_t count,
                                                   float scale, int zero_point) {
                 loop(frame.At<float>(op.inputs[0]) + start, frame.At<uint8_t>(op.output) + start,
                      count, scale, zero_point, lowest);
               });
}

void Dequantize(Lowering& lowering) {
  const Op& op = lowering.op;
  const DataType type = lowering.graph.TypeOf(op.inputs[0]);
  ForStretches(lowering, [=, &op, loop = Vectors().dequantize](const Frame& frame, int64_t start,
                                                               int64_t count, float scale,
                                                               int64_t zero_point) {
    float* y = frame.At<float>(op.output) + start;
    if (type != DataType::kInt32) {
      return loop(frame.At<uint8_t>(op.inputs[0]) + start, y, count, scale, zero_point,
                  LowestByte(type));
    }
    const int32_t* x = frame.At<int32_t>(op.inputs[0]) + start;
    for (int64_t i = 0; i < count; ++i) y[i] = (x[i] - zero_point) * scale;
  });
}

void DynamicParameter(Lowering& lowering) {
  const Op& op = lowering.op;
  lowering.run = [&op, count = lowering.graph.CountOf(op.inputs[0])](const Frame& frame) {
    const DynamicQuantization chosen =
        ChooseQuantization(frame.threads, frame.At<float>(op.inputs[0]), count);
    if (op.kind == OpKind::kDynamicScale) {
      *frame.At<float>(op.output) = chosen.scale;
    } else {
      *frame.At<uint8_t>(op.output) = chosen.zero_point;
    }
  };
}

const KernelRegistration kRegistration{
    {OpKind::kDequantize, {kBytes, DataType::kInt32}, Dequantize},
    {OpKind::kDynamicScale, DataType::kFloat, DynamicParameter},
    {OpKind::kDynamicZeroPoint, DataType::kFloat, DynamicParameter},
    {OpKind::kQuantize, DataType::kFloat, Quantize},
};

}  // namespace
}  // namespace epforge::xnnpack
