// What a decoder does to its new keys: turning them, and adding them to the cache.

#include "ops/cache.h"

#include <cstring>

#include "kernels/rows.h"
#include "simd/kernels.h"

namespace epforge::xnnpack {
namespace {

void Append(Lowering& lowering) {
  const Op& op = lowering.op;
  const Sizes shape = SizesOf(lowering.OutputShape());
  const size_t past = lowering.InputShape(0)[2];
  const size_t count = lowering.InputShape(1)[2];
  const size_t row = shape[3] * SizeOf(lowering.graph.TypeOf(op.output));
  lowering.run = [=, &op](const Frame& frame) {
    const bool is_in_place = frame.At(op.inputs[0]) == frame.At(op.output);
    const size_t written = (is_in_place ? count : shape[2]) * shape[3];
    frame.threads.ForRanges(shape[0] * shape[1], written, [&](size_t begin, size_t end) {
      for (size_t group = begin; group < end; ++group) {
        const size_t start = SpansOf(*frame.spans)[group / shape[1]].start;
        char* present = frame.At(op.output) + group * shape[2] * row;
        std::memcpy(present + start * row, frame.At(op.inputs[1]) + group * count * row,
                    count * row);
        if (is_in_place) continue;
        std::memcpy(present, frame.At(op.inputs[0]) + group * past * row, start * row);
        std::memset(present + (start + count) * row, 0, (shape[2] - start - count) * row);
      }
    });
  };
}

void Rotary(Lowering& lowering) {
  const Op& op = lowering.op;
  const Rotating form = op.As<Rotating>();
  const Shape& shape = lowering.OutputShape();
  const size_t width = shape[3];
  const size_t turned = lowering.InputShape(1)[3];
  const auto rows_of = [](Shape of) { return of.pop_back(), of; };
  const Shape rows = rows_of(shape);
  const Rows walk(
      {View::Slicing(rows_of(lowering.InputShape(0)), {{0, 0, form.first_head}, {1, 1, 1}}, rows),
       View::Broadcasting(rows_of(lowering.InputShape(1)), rows), View::Whole(rows)});
  lowering.run = [=, &op, count = ElementCount(rows),
                  rotate = Vectors().rotate](const Frame& frame) {
    const auto turn = [&](const Row& row) {
      for (int64_t i = 0; i < row.length; ++i) {
        const float* x =
            frame.At<float>(op.inputs[0]) + (row.starts[0] + i * row.strides[0]) * width;
        const size_t table = (row.starts[1] + i * row.strides[1]) * turned;
        float* y = frame.At<float>(op.output) + (row.starts[2] + i * row.strides[2]) * width;
        rotate(x, frame.At<float>(op.inputs[1]) + table, frame.At<float>(op.inputs[2]) + table, y,
               turned / 2, form.interleaved);
        std::copy(x + turned, x + width, y + turned);
      }
    };
    frame.threads.ForRanges(
        count, width, [&](size_t begin, size_t end) { walk.Visit(begin, end, std::cref(turn)); });
  };
}

const KernelRegistration kRegistration{
    {OpKind::kAppend, kImportedTypes, Append},
    {OpKind::kRotary, DataType::kFloat, Rotary},
};

}  // namespace
}  // namespace epforge::xnnpack
