// A matrix product of any size and layout, with float32 sums on every chip. It works on a tile at
// a time, so its temporary memory is bounded.
#pragma once

#include "kernels/launcher.h"

namespace epforge::cann {

// out = alpha * left x right + beta * addend, rounded to the type of `out` only at the end. The
// batch, the rows, the depth and the columns may each be several axes of the tensors' views.
struct Contraction {
  // Its axes are the batch, the rows and the depth.
  Tensor left;
  // The batch, the depth and the columns.
  Tensor right;
  // The batch, the rows and the columns.
  Tensor out;
  size_t batch_axes = 0;
  size_t row_axes = 1;
  // It has the shape of `out`, and may be `out`.
  std::optional<Tensor> addend = {};
  float alpha = 1;
  float beta = 1;
};

void Contract(Launcher& l, const Contraction& product);

// The product of two batches of matrices, in the precision of the operation's output. `right` may
// be turned.
void MultiplyBatches(Launcher& l, const Tensor& left, const Tensor& right, const Tensor& out);

// Scaling and splitting take dozens of launches, and many passes over the `elements` of the
// operands and the result. A product that is small, or as thin as a depthwise convolution, is done
// sooner by multiplying out its `terms`, without the matrix unit.
bool IsQuickerByTerms(Feeding feeding, double terms, double elements);

// The aclnn operators that `Contract` may call, and `others`.
std::vector<const char*> ContractionNeeds(std::vector<const char*> others);

}  // namespace epforge::cann
