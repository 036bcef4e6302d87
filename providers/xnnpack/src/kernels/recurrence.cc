// The recurrent layers that PyTorch exports, as one loop. The core spells out the other forms.

#include "kernels/registry.h"
#include "layers/product.h"
#include "simd/kernels.h"

namespace epforge::xnnpack {
namespace {

// One sequence's part of a step. `sums` has the state's product with the weights.
struct Row {
  size_t width;
  float* sums;
  const float* shares;
  float* hidden;
};

void AddShares(const Row& row, size_t gates) {
  for (size_t i = 0; i < gates * row.width; ++i) row.sums[i] += row.shares[i];
}

void StepPlain(const Row& row) {
  AddShares(row, 1);
  Vectors().activations.tanh(row.sums, row.hidden, row.width);
}

void StepGru(const Row& row, const float* bias) {
  const size_t width = row.width;
  AddShares(row, 2);
  Vectors().activations.sigmoid(row.sums, row.sums, 2 * width);
  const float* update = row.sums;
  const float* reset = row.sums + width;
  float* candidate = row.sums + 2 * width;
  for (size_t i = 0; i < width; ++i) {
    candidate[i] = row.shares[2 * width + i] + reset[i] * (candidate[i] + bias[i]);
  }
  Vectors().activations.tanh(candidate, candidate, width);
  for (size_t i = 0; i < width; ++i) {
    row.hidden[i] = update[i] * row.hidden[i] + (1 - update[i]) * candidate[i];
  }
}

void StepLstm(const Row& row, float* cell) {
  const size_t width = row.width;
  AddShares(row, 4);
  const float* input = row.sums;
  const float* output = row.sums + width;
  const float* forget = row.sums + 2 * width;
  float* candidate = row.sums + 3 * width;
  Vectors().activations.sigmoid(row.sums, row.sums, 3 * width);
  Vectors().activations.tanh(candidate, candidate, width);
  for (size_t i = 0; i < width; ++i) cell[i] = forget[i] * cell[i] + input[i] * candidate[i];
  Vectors().activations.tanh(cell, row.hidden, width);
  for (size_t i = 0; i < width; ++i) row.hidden[i] *= output[i];
}

void Recurrence(Lowering& lowering) {
  const Op& op = lowering.op;
  const Recurrent form = op.As<Recurrent>();
  const size_t steps = lowering.OutputShape()[0];
  const size_t batch = lowering.OutputShape()[1];
  const size_t width = lowering.OutputShape()[2];
  const size_t columns = form.GateCount() * width;
  const size_t count = batch * width;
  const Product product(width, columns);
  const size_t packed_bytes = RoundUp(product.packed_bytes(), 64);
  // The product may read past the state's end, so the state comes before the sums.
  lowering.scratch_bytes =
      packed_bytes + (count + batch * columns) * sizeof(float) + XNN_EXTRA_BYTES;

  lowering.run = [=, &op](const Frame& frame) {
    auto* hidden = reinterpret_cast<float*>(frame.scratch + packed_bytes);
    float* sums = hidden + count;
    float* cell = form.cell == Cell::kLstm ? frame.At<float>(op.Output(2)) : nullptr;
    product.PackTransposed(frame.At<float>(op.inputs[1]), frame.scratch);
    std::copy_n(frame.At<float>(op.inputs[2]), count, hidden);
    if (cell) std::copy_n(frame.At<float>(op.inputs[3]), count, cell);
    const Tiling tiling(batch, product.tile_rows(), product.Columns(frame.scratch),
                        frame.threads.count());
    for (size_t i = 0; i < steps; ++i) {
      const size_t step = form.reverse ? steps - 1 - i : i;
      tiling.Run(frame.threads,
                 [&](Tile tile) { product.Multiply(tile, hidden, frame.scratch, sums); });
      const float* shares = frame.At<float>(op.inputs[0]) + step * batch * columns;
      frame.threads.ForRanges(batch, columns, [&](size_t begin, size_t end) {
        for (size_t b = begin; b < end; ++b) {
          const Row row{width, sums + b * columns, shares + b * columns, hidden + b * width};
          if (form.cell == Cell::kPlain) StepPlain(row);
          if (form.cell == Cell::kLinearGru) StepGru(row, frame.At<float>(op.inputs[3]));
          if (form.cell == Cell::kLstm) StepLstm(row, cell + b * width);
        }
      });
      std::copy_n(hidden, count, frame.At<float>(op.output) + step * count);
    }
    std::copy_n(hidden, count, frame.At<float>(op.Output(1)));
  };
}

void CheckRecurrence(const Graph&, const Op& op) {
  const Recurrent& form = op.As<Recurrent>();
  const Gate usual = form.cell == Cell::kPlain ? Gate::kTanh : Gate::kSigmoid;
  if (form.cell == Cell::kGru || form.f != usual || form.g != Gate::kTanh ||
      form.h != Gate::kTanh || form.clip > 0 || form.has_peepholes || form.has_lengths) {
    Refuse(Cause::kAttribute, "the provider has no kernel for this form of it");
  }
}

const KernelRegistration kRegistration{
    {OpKind::kRecurrence, DataType::kFloat, Recurrence, CheckRecurrence}};

}  // namespace
}  // namespace epforge::xnnpack
