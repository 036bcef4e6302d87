#include <algorithm>
#include <cinttypes>

#include "aclnnop/aclnn_flip.h"
#include "aclnnop/aclnn_gather_v2.h"
#include "aclnnop/aclnn_index_add.h"
#include "aclnnop/aclnn_index_copy.h"
#include "aclnnop/aclnn_scatter_update.h"
#include "core/elementwise.h"

namespace cann_emulator {
namespace {

// One that is out of range is a fault of the device.
std::vector<int64_t> ReadIndices(const Tensor& index, int64_t extent) {
  std::vector<int64_t> indices = Read<int64_t>(index);
  for (int64_t each : indices) {
    if (each >= 0 && each < extent) continue;
    Violate(ACL_ERROR_RT_AICORE_EXCEPTION, "the index %" PRId64 " was outside an axis of %" PRId64,
            each, extent);
  }
  return indices;
}

void Gather(const Tensor& data, int64_t axis, const Tensor& index, const Tensor& out) {
  const std::vector<int64_t> indices = ReadIndices(index, data.shape[axis]);
  Shape shape = data.shape;
  shape[axis] = index.size();
  std::vector<std::byte> bytes(out.size() * ElementSize(out.type));
  const Tensor gathered = DenseTensor(bytes.data(), out.type, shape);
  if (data.IsDense()) {
    const size_t run = Product(shape, axis + 1) * ElementSize(out.type);
    std::byte* next = bytes.data();
    for (int64_t outer = 0; outer < Product(shape, 0, axis); ++outer) {
      for (int64_t each : indices) {
        next = std::copy_n(data.data + (outer * data.shape[axis] + each) * run, run, next);
      }
    }
  } else {
    for (int64_t i = 0; i < shape[axis]; ++i) {
      Copy(data.Slice(axis, indices[i], 1), gathered.Slice(axis, i, 1));
    }
  }
  Copy(DenseTensor(bytes.data(), out.type, out.shape), out);
}

// The same memory, read from the far end of each of `axes`.
Tensor Reversed(Tensor tensor, const Shape& axes) {
  for (int64_t axis : axes) {
    tensor.data = tensor.Slice(axis, tensor.shape[axis] - 1, 1).data;
    tensor.strides[axis] = -tensor.strides[axis];
  }
  return tensor;
}

void PlanFlip(Plan& plan, const aclTensor* self, const aclIntArray* dims, aclTensor* out) {
  const Tensor x = plan.Input(self, "self", kAllTypes, {1, 8});
  const Shape axes = CheckAxes(plan.Integers(dims, "dims"), x.rank());
  Require(!axes.empty(), "the axes must be listed");
  const Tensor y = plan.OutputLike(out, x, x.shape);
  Require(y.IsDense(), "out must be contiguous");
  plan.kernel = [=](const Operands& at) { Copy(Reversed(at(x), axes), at(y)); };
}

struct Updates {
  int64_t axis;
  Tensor index;
  Tensor source;
};

Updates PlanUpdates(Plan& plan, const Tensor& target, int64_t dim, const aclTensor* index,
                    const aclTensor* source) {
  const int64_t axis = CheckAxis(dim, target.rank());
  const Tensor indices = plan.Input(index, "index", kIndices, {1, 1});
  Shape shape = target.shape;
  shape[axis] = indices.size();
  return {axis, indices, plan.InputShaped(source, "source", Only(target.type), shape)};
}

void PlanIndexCopy(Plan& plan, aclTensor* self, int64_t dim, const aclTensor* index,
                   const aclTensor* source) {
  const Tensor y = plan.InOut(self, "selfRef", kNumbers, {1, 8});
  const Updates updates = PlanUpdates(plan, y, dim, index, source);
  plan.kernel = [=, axis = updates.axis](const Operands& at) {
    const std::vector<int64_t> indices = ReadIndices(at(updates.index), y.shape[axis]);
    // Backwards, since CANN promises no order where an index repeats.
    for (int64_t i = updates.index.size(); i-- > 0;) {
      Copy(at(updates.source).Slice(axis, i, 1), at(y).Slice(axis, indices[i], 1));
    }
  };
}

template <typename T>
void AddAt(const Tensor& x, const Updates& updates, T factor, const Tensor& y) {
  std::vector<T> sums = Read<T>(x);
  const std::vector<T> terms = Read<T>(updates.source);
  const int64_t extent = x.shape[updates.axis];
  const std::vector<int64_t> indices = ReadIndices(updates.index, extent);
  const int64_t count = indices.size();
  const int64_t run = Product(x.shape, updates.axis + 1);
  for (size_t i = 0; i < terms.size(); ++i) {
    T& sum = sums[(i / run / count * extent + indices[i / run % count]) * run + i % run];
    if constexpr (std::is_integral_v<T>) {
      sum = WrappingAdd(sum, WrappingMultiply(factor, terms[i]));
    } else {
      sum += factor * terms[i];
    }
  }
  Write(sums, y);
}

void PlanIndexAdd(Plan& plan, const aclTensor* self, int64_t dim, const aclTensor* index,
                  const aclTensor* source, const aclScalar* alpha, aclTensor* out) {
  const Tensor x = plan.Input(self, "self", kNumbers, {1, 8});
  plan.is_elementwise = true;
  const Updates planned = PlanUpdates(plan, x, dim, index, source);
  const Scalar factor = plan.ScalarFor(alpha, "alpha", x.type);
  const Tensor y = plan.OutputLike(out, x, x.shape);
  plan.kernel = [=](const Operands& at) {
    const Updates updates{planned.axis, at(planned.index), at(planned.source)};
    if (IsReal(x.type)) {
      AddAt(at(x), updates, factor.real, at(y));
    } else {
      AddAt(at(x), updates, factor.integer, at(y));
    }
    // CANN adds within `self`, and then copies that to `out`.
    if (x.IsDense()) Copy(at(y), at(x));
  };
}

// Only the form that extends a cache: one run along the third of four axes, for each batch item.
void PlanRunUpdate(Plan& plan, aclTensor* data, const aclTensor* indices, const aclTensor* updates,
                   int64_t axis) {
  // The indices must fit the chip's buffer of 192 kB.
  constexpr int64_t kMostIndices = (192 * 1024 - 224) / 8;
  const Tensor y = plan.InOut(data, "data", kFloats | kHalves, {4, 4});
  const Tensor starts = plan.InputShaped(indices, "indices", kIndices, {y.shape[0]});
  const Tensor runs = plan.Input(updates, "updates", Only(y.type), {4, 4});
  RequireA2AndNd(plan);
  Require(CheckAxis(axis, 4) == 2, "only the axis 2 is emulated");
  Require(starts.size() <= kMostIndices, "there are too many indices");
  const int64_t length = runs.shape[2];
  Require(length <= y.shape[2] && runs.shape == Shape{y.shape[0], y.shape[1], length, y.shape[3]},
          "updates do not fit data");
  plan.kernel = [=](const Operands& at) {
    const std::vector<int64_t> firsts = ReadIndices(at(starts), y.shape[2] - length + 1);
    for (int64_t i = 0; i < y.shape[0]; ++i) {
      Copy(at(runs).Slice(0, i, 1), at(y).Slice(0, i, 1).Slice(2, firsts[i], length));
    }
  };
}

}  // namespace

DEFINE_OPERATOR(InplaceScatterUpdate, PlanRunUpdate(plan, data, indices, updates, axis),
                (data, indices, updates, axis), aclTensor* data, const aclTensor* indices,
                const aclTensor* updates, int64_t axis)
DEFINE_OPERATOR(InplaceIndexCopy, PlanIndexCopy(plan, self, dim, index, source),
                (self, dim, index, source), aclTensor* self, int64_t dim, const aclTensor* index,
                const aclTensor* source)
DEFINE_OPERATOR(IndexAdd, PlanIndexAdd(plan, self, dim, index, source, alpha, out),
                (self, dim, index, source, alpha, out), const aclTensor* self, int64_t dim,
                const aclTensor* index, const aclTensor* source, const aclScalar* alpha,
                aclTensor* out)
DEFINE_OPERATOR(Flip, PlanFlip(plan, self, dims, out), (self, dims, out), const aclTensor* self,
                const aclIntArray* dims, aclTensor* out)

extern "C" aclnnStatus aclnnGatherV2GetWorkspaceSize(const aclTensor* self, int64_t dim,
                                                     const aclTensor* index, aclTensor* out,
                                                     uint64_t* size, aclOpExecutor** executor) {
  return Prepare(__func__, {self, dim, index, out}, size, executor, [&](Plan& plan) {
    const Tensor data = plan.Input(self, "self", plan.AndBfloat16(kAllTypes), {1, 8});
    const Tensor indices = plan.Input(index, "index", kIndices, {1, 8});
    const int64_t axis = CheckAxis(dim, data.rank());
    Shape shape = data.shape;
    shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
    const Tensor y = plan.Output(out, "out", Only(data.type), shape);
    plan.kernel = [=](const Operands& at) { Gather(at(data), axis, at(indices), at(y)); };
  });
}
DEFINE_LAUNCH(GatherV2)

}  // namespace cann_emulator
