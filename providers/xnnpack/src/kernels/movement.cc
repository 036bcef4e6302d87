// Operations that only move elements.

#include <cstring>

#include "kernels/rows.h"

namespace epforge::xnnpack {
namespace {

// `rows` has the source's view, then the target's, whose rows are contiguous or single elements.
void Copy(const Rows& rows, DataType type, const void* source, void* target, Threads& threads) {
  WithSize(type, [&](auto zero) {
    using T = decltype(zero);
    rows.Spread(threads, [&](const Row row) {
      const T* from = static_cast<const T*>(source) + row.starts[0];
      T* to = static_cast<T*>(target) + row.starts[1];
      if (row.strides[0] == 1 && row.strides[1] == 1) {
        std::copy_n(from, row.length, to);
      } else {
        for (int64_t i = 0; i < row.length; ++i) to[i * row.strides[1]] = from[i * row.strides[0]];
      }
    });
  });
}

void Strided(Lowering& lowering) {
  const Op& op = lowering.op;
  const Rows rows({View::Of(lowering.graph, op), View::Whole(lowering.OutputShape())});
  lowering.run = [rows, &op, type = lowering.graph.TypeOf(op.output)](const Frame& frame) {
    Copy(rows, type, frame.At(op.inputs[0]), frame.At(op.output), frame.threads);
  };
}

void Transpose(Lowering& lowering) {
  const Op& op = lowering.op;
  std::vector<View> views{View::Of(lowering.graph, op)};
  Coalesce(views);
  const View view = views[0];
  const size_t rank = view.shape.size();
  const size_t size = SizeOf(lowering.graph.TypeOf(op.output));
  if (rank > XNN_MAX_TENSOR_DIMS || size > sizeof(float)) return Strided(lowering);

  // An axis's place in the source is the number of axes with longer strides.
  Shape order(rank);
  Shape source(rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    for (int64_t stride : view.strides) order[axis] += stride > view.strides[axis];
    source[order[axis]] = view.shape[axis];
  }
  const Element bits{size == 1   ? xnn_datatype_qint8
                     : size == 2 ? xnn_datatype_fp16
                                 : xnn_datatype_fp32};
  lowering.define = [=, &op](Subgraph& subgraph) {
    subgraph.Transpose(subgraph.Input(op.inputs[0], source, bits),
                       subgraph.Output(op.output, view.shape, bits), order);
  };
}

// Where a tensor of `shape` goes in `whole`, when it begins at `starts`.
Rows Placing(const Shape& shape, const Shape& whole, const Shape& starts) {
  return Rows({View::Whole(shape), View::Slicing(whole, {starts, Shape(shape.size(), 1)}, shape)});
}

void Concat(Lowering& lowering) {
  const Op& op = lowering.op;
  const size_t axis = op.As<Axis>().axis;
  std::vector<Rows> parts;
  Shape starts(lowering.OutputShape().size());
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    parts.push_back(Placing(lowering.InputShape(i), lowering.OutputShape(), starts));
    starts[axis] += lowering.InputShape(i)[axis];
  }
  lowering.run = [parts, &op, type = lowering.graph.TypeOf(op.output)](const Frame& frame) {
    for (size_t i = 0; i < parts.size(); ++i) {
      Copy(parts[i], type, frame.At(op.inputs[i]), frame.At(op.output), frame.threads);
    }
  };
}

void Pad(Lowering& lowering) {
  const Op& op = lowering.op;
  const DataType type = lowering.graph.TypeOf(op.output);
  const Shape& shape = lowering.OutputShape();
  const Rows everywhere({View::Broadcasting({}, shape), View::Whole(shape)});
  const Rows inside = Placing(lowering.InputShape(), shape, op.As<Padding>().begin);
  const HostTensor value = HostTensor::Of(type, {}, {op.As<Padding>().value});
  lowering.run = [=, &op](const Frame& frame) {
    Copy(everywhere, type, value.bytes().data(), frame.At(op.output), frame.threads);
    Copy(inside, type, frame.At(op.inputs[0]), frame.At(op.output), frame.threads);
  };
}

void Gather(Lowering& lowering) {
  const Graph& graph = lowering.graph;
  const Op& op = lowering.op;
  const Shape around = AroundAxis(lowering.InputShape(), op.As<Axis>().axis);
  const size_t count = graph.CountOf(op.inputs[1]);
  const size_t bytes = around[2] * SizeOf(graph.TypeOf(op.output));
  const bool wide = graph.TypeOf(op.inputs[1]) == DataType::kInt64;
  lowering.scratch_bytes = count * sizeof(int64_t);
  lowering.run = [=, &op](const Frame& frame) {
    auto* indices = reinterpret_cast<int64_t*>(frame.scratch);
    for (size_t i = 0; i < count; ++i) {
      const ValueId id = op.inputs[1];
      indices[i] =
          NormalizeIndex(wide ? frame.At<int64_t>(id)[i] : frame.At<int32_t>(id)[i], around[1]);
    }
    frame.threads.ForRanges(around[0] * count, around[2], [&](size_t begin, size_t end) {
      for (size_t i = begin; i < end; ++i) {
        const size_t source = i / count * around[1] + indices[i % count];
        std::memcpy(frame.At(op.output) + i * bytes, frame.At(op.inputs[0]) + source * bytes,
                    bytes);
      }
    });
  };
}

const KernelRegistration kRegistration{
    {OpKind::kConcat, kImportedTypes, Concat},
    {OpKind::kExpand, kImportedTypes, Strided},
    {OpKind::kFlip, kImportedTypes, Strided},
    {OpKind::kGather, kImportedTypes, Gather},
    {OpKind::kPad, kImportedTypes, Pad},
    {OpKind::kSlice, kImportedTypes, Strided},
    {OpKind::kTranspose, kImportedTypes, Transpose},
};

}  // namespace
}  // namespace epforge::xnnpack
