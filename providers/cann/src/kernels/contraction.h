// A matrix product of any size and layout, with float32 sums on every chip. It works on a tile at
// a time, so its temporary memory is bounded.
#pragma once

#include "kernels/packed_matrix.h"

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
  // A float32 `right` as it was packed at load. There is then no batch, and the depth is in the
  // order in which `right` has it. Unless the operation has kept its weight, `right` is not read.
  const PackedMatrix* packed = nullptr;
};

void Contract(Launcher& l, const Contraction& product);

// The product of two batches of matrices, in the precision of the operation's output. `right` may
// be turned.
void MultiplyBatches(Launcher& l, const Tensor& left, const Tensor& right, const Tensor& out);

// The same with float32 operands that may be rounded to float16, on a chip that has no other way.
void MultiplyRounded(Launcher& l, const Tensor& left, const Tensor& right, const Tensor& out);

// A contiguous float32 matrix in float16. It has room behind it for the rows that complete a block,
// as CANN converts the layout of both operands unless all their extents are whole blocks.
Tensor Narrowed(Launcher& l, const Tensor& rows);
// The float32 sums of such rows times a float16 matrix. They are in `spare` if that has the room.
Tensor MultiplyNarrow(Launcher& l, const Tensor& rows, const Tensor& matrix,
                      const std::optional<Tensor>& spare = {});

// Whether CANN may cut a float16 product along its depth. It then adds a bias to rounded sums.
bool MayCutDepth(const Chip& chip, int64_t rows, int64_t depth, int64_t columns);

// Scaling and splitting take dozens of launches, and many passes over the `elements` of the
// operands and the result. A product that is small, or as thin as a depthwise convolution, is done
// sooner by multiplying out its `terms`, without the matrix unit.
bool IsQuickerByTerms(Feeding feeding, double terms, double elements);
// Whether that holds for a product with such a matrix, however many rows it has.
bool IsThin(Feeding feeding, int64_t depth, int64_t columns);

// The aclnn operators that `Contract` may call, and `others`.
std::vector<const char*> ContractionNeeds(std::vector<const char*> others);

}  // namespace epforge::cann
