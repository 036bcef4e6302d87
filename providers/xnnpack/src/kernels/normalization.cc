// Normalisations and Softmax.

#include <cmath>
#include <utility>

#include "kernels/rows.h"
#include "simd/kernels.h"

namespace epforge::xnnpack {
namespace {

void BatchNorm(Lowering& lowering) {
  const Op& op = lowering.op;
  const Normalization form = op.As<Normalization>();
  const Shape& shape = lowering.InputShape();
  const size_t channels = lowering.graph.CountOf(op.inputs[1]);
  // A tensor of rank 1 has a single channel.
  Shape per_channel(shape.size(), 1);
  if (form.axis < static_cast<int64_t>(shape.size())) per_channel[form.axis] = channels;
  const Rows rows({View::Whole(shape), View::Broadcasting(per_channel, shape)});
  lowering.scratch_bytes = channels * sizeof(float);
  lowering.run = [=, &op](const Frame& frame) {
    const auto input = [&](size_t index) { return frame.At<float>(op.inputs[index]); };
    auto* factors = reinterpret_cast<float*>(frame.scratch);
    for (size_t c = 0; c < channels; ++c)
      factors[c] = input(1)[c] / std::sqrt(input(4)[c] + form.epsilon);
    rows.Spread(frame.threads, [&](const Row row) {
      const float* x = input(0) + row.starts[0];
      const float* mean = input(3) + row.starts[1];
      const float* factor = factors + row.starts[1];
      const float* bias = input(2) + row.starts[1];
      float* y = frame.At<float>(op.output) + row.starts[0];
      if (row.strides[1] == 0) {
        std::transform(x, x + row.length, y,
                       [m = *mean, f = *factor, b = *bias](float v) { return (v - m) * f + b; });
      } else {
        for (int64_t i = 0; i < row.length; ++i) y[i] = (x[i] - mean[i]) * factor[i] + bias[i];
      }
    });
  };
}

void LayerNorm(Lowering& lowering) {
  const Op& op = lowering.op;
  const Shape& shape = lowering.InputShape();
  const Normalization form = op.As<Normalization>();
  const size_t rows = ElementCount(shape, 0, form.axis);
  const size_t width = ElementCount(shape, form.axis, shape.size());
  lowering.run = [=, &op, normalize = Vectors().layer_norm](const Frame& frame) {
    const auto input = [&](size_t i) {
      return i < op.inputs.size() ? frame.At<float>(op.inputs[i]) : nullptr;
    };
    frame.threads.ForRanges(rows, width, [&](size_t begin, size_t end) {
      for (size_t start = begin * width; start < end * width; start += width) {
        normalize(input(0) + start, input(1), input(2), frame.At<float>(op.output) + start, width,
                  form.epsilon);
      }
    });
  };
}

void RmsNorm(Lowering& lowering) {
  const Op& op = lowering.op;
  const size_t width = lowering.InputShape().back();
  const size_t rows = lowering.graph.CountOf(op.output) / width;
  lowering.run = [=, &op, &vectors = Vectors()](const Frame& frame) {
    frame.threads.ForRanges(rows, width, [&](size_t begin, size_t end) {
      for (size_t start = begin * width; start < end * width; start += width) {
        float* x = frame.At<float>(op.inputs[0]) + start;
        if (op.inputs.size() > 2) {
          float* sum = frame.At<float>(op.Output(1)) + start;
          vectors.add_clamp(std::exchange(x, sum), frame.At<float>(op.inputs[2]) + start, sum,
                            width, -INFINITY, INFINITY);
        }
        vectors.rms_norm(x, frame.At<float>(op.inputs[1]), frame.At<float>(op.output) + start,
                         width, op.As<Normalization>().epsilon);
      }
    });
  };
}

void Softmax(Lowering& lowering) {
  const Op& op = lowering.op;
  const Sizes around = SizesOf(AroundAxis(lowering.InputShape(), op.As<Axis>().axis));
  lowering.run = [&op, outer = around[0], extent = around[1], inner = around[2],
                  &vectors = Vectors()](const Frame& frame) {
    const float* x = frame.At<float>(op.inputs[0]);
    float* y = frame.At<float>(op.output);
    const size_t strips = CeilDivide(inner, kSoftmaxColumns);
    const size_t elements = extent * std::min(inner, kSoftmaxColumns);
    frame.threads.ForRanges(outer * strips, elements, [&](size_t begin, size_t end) {
      for (size_t i = begin; i < end; ++i) {
        if (inner == 1) {
          vectors.softmax(x + i * extent, y + i * extent, extent, 1, nullptr);
          continue;
        }
        const size_t column = i % strips * kSoftmaxColumns;
        const size_t start = i / strips * extent * inner + column;
        vectors.softmax_columns(x + start, y + start, extent,
                                std::min(kSoftmaxColumns, inner - column), inner);
      }
    });
  };
}

void LogSoftmax(Lowering& lowering) {
  const Op& op = lowering.op;
  const Sizes around = SizesOf(AroundAxis(lowering.InputShape(), op.As<Axis>().axis));
  lowering.run = [&op, outer = around[0], extent = around[1],
                  inner = around[2]](const Frame& frame) {
    frame.threads.ForRanges(outer * inner, extent, [&](size_t begin, size_t end) {
      for (size_t i = begin; i < end; ++i) {
        const size_t start = i / inner * extent * inner + i % inner;
        const float* x = frame.At<float>(op.inputs[0]) + start;
        float* y = frame.At<float>(op.output) + start;
        float most = x[0];
        for (size_t k = 0; k < extent; ++k) most = std::max(most, x[k * inner]);
        double sum = 0;
        for (size_t k = 0; k < extent; ++k) sum += std::exp(x[k * inner] - most);
        const float offset = std::log(sum);
        for (size_t k = 0; k < extent; ++k) y[k * inner] = x[k * inner] - most - offset;
      }
    });
  };
}

const KernelRegistration kRegistration{
    {OpKind::kBatchNorm, DataType::kFloat, BatchNorm},
    {OpKind::kLayerNorm, DataType::kFloat, LayerNorm},
    {OpKind::kLogSoftmax, DataType::kFloat, LogSoftmax},
    {OpKind::kRmsNorm, DataType::kFloat, RmsNorm},
    {OpKind::kSoftmax, DataType::kFloat, Softmax},
};

}  // namespace
}  // namespace epforge::xnnpack
