// Operators that only move or convert elements.

#include <algorithm>

#include "aclnnop/aclnn_cast.h"
#include "aclnnop/aclnn_cat.h"
#include "aclnnop/aclnn_constant_pad_nd.h"
#include "aclnnop/aclnn_copy.h"
#include "aclnnop/aclnn_fill_scalar.h"
#include "aclnnop/aclnn_permute.h"
#include "core/plan.h"
#include "math/conversion.h"

namespace cann_emulator {
namespace {

void Fill(Scalar value, const Tensor& tensor) {
  const Tensor source = IsReal(value.type) ? DenseTensor(&value.real, ACL_DOUBLE, {})
                                           : DenseTensor(&value.integer, ACL_INT64, {});
  Copy(source.BroadcastTo(tensor.shape), tensor);
}

void PlanCopying(Plan& plan, const Tensor& from, const Tensor& to) {
  plan.kernel = [=, chip = plan.chip](const Operands& at) { Convert(chip, at(from), at(to)); };
}

void PlanCast(Plan& plan, const aclTensor* self, aclDataType type, aclTensor* out) {
  const Tensor x = plan.Input(self, "self", plan.AndBfloat16(kAllTypes));
  const Tensor y = plan.Output(out, "out", plan.AndBfloat16(kAllTypes), x.shape);
  Require(y.type == type, "dtype must be the type of out");
  Require(y.format == x.format, "out must have the format of the input");
  Require(x.type != ACL_BOOL || x.IsDense(), "a bool input must be contiguous");
  plan.is_plain_copy = x.type == y.type;
  PlanCopying(plan, x, y);
}

void PlanInplaceCopy(Plan& plan, aclTensor* self, const aclTensor* source) {
  const Tensor y = plan.InOut(self, "selfRef", plan.AndBfloat16(kAllTypes), {1, 8});
  const Tensor x = plan.Input(source, "src", plan.AndBfloat16(kAllTypes), {1, 8});
  Require(BroadcastShapes(x.shape, y.shape) == y.shape, "src does not broadcast to selfRef");
  plan.is_plain_copy = true;
  PlanCopying(plan, x.BroadcastTo(y.shape), y);
}

void PlanFill(Plan& plan, aclTensor* self, const aclScalar* handle) {
  const Tensor y = plan.InOut(self, "selfRef", kAllTypes);
  const Scalar value = plan.ScalarFor(handle, "value", y.type);
  plan.kernel = [=](const Operands& at) { Fill(value, at(y)); };
}

void PlanPermute(Plan& plan, const aclTensor* self, const aclIntArray* dims, aclTensor* out) {
  const Tensor x = plan.Input(self, "self", plan.AndBfloat16(kAllTypes));
  const Shape axes = CheckAxes(plan.Integers(dims, "dims"), x.rank());
  Require(axes.size() == x.shape.size(), "dims must name each axis once");
  const Tensor permuted = x.Permuted(axes);
  plan.is_plain_copy = std::is_sorted(axes.begin(), axes.end());
  PlanCopying(plan, permuted, plan.Output(out, "out", Only(x.type), permuted.shape));
}

void PlanCat(Plan& plan, const aclTensorList* list, int64_t dim, aclTensor* out) {
  const std::vector<Tensor> parts = plan.Inputs(list, plan.AndBfloat16(kAllTypes), {1, 8});
  Require(!parts.empty(), "the list is empty");
  const Tensor& first = parts.front();
  const int64_t axis = CheckAxis(dim, first.rank());
  Shape shape = first.shape;
  int64_t total = 0;
  for (const Tensor& part : parts) {
    Require(part.rank() == first.rank(), "the tensors differ in rank");
    Require(part.type == first.type, "the tensors differ in type");
    Require(part.format == first.format, "the tensors differ in format");
    total += shape[axis] = part.shape[axis];
    Require(part.shape == shape, "the tensors differ in shape off the axis");
  }
  shape[axis] = total;
  const Tensor y = plan.OutputLike(out, first, shape);
  plan.is_plain_copy = parts.size() == 1;
  plan.kernel = [=](const Operands& at) {
    int64_t offset = 0;
    for (const Tensor& part : parts) {
      Copy(at(part), at(y).Slice(axis, offset, part.shape[axis]));
      offset += part.shape[axis];
    }
  };
}

void PlanPad(Plan& plan, const aclTensor* self, const aclIntArray* pad, const aclScalar* handle,
             aclTensor* out) {
  const Tensor x = plan.Input(self, "self", kNumbers);
  const Shape pads = plan.Integers(pad, "pad");
  const Scalar value = plan.ScalarFor(handle, "value", x.type);
  Require(pads.size() % 2 == 0 && pads.size() / 2 <= x.shape.size(),
          "pad must be pairs, and at most one for each axis");
  Shape shape = x.shape;
  Shape kept = x.shape;
  Shape before(shape.size(), 0);
  bool grows = false;
  for (size_t i = 0; i < pads.size(); i += 2) {
    const size_t axis = shape.size() - 1 - i / 2;
    before[axis] = pads[i];
    shape[axis] += pads[i] + pads[i + 1];
    kept[axis] += std::min<int64_t>(pads[i], 0) + std::min<int64_t>(pads[i + 1], 0);
    Require(kept[axis] >= 0, "the pads crop more than there is");
    grows = grows || pads[i] > 0 || pads[i + 1] > 0;
  }
  const Tensor y = plan.OutputLike(out, x, shape);
  Require(!grows || y.size() != 0, "out cannot be empty when a pad is positive");
  plan.kernel = [=](const Operands& at) {
    Tensor from = at(x);
    Tensor to = at(y);
    Fill(value, to);
    for (size_t axis = 0; axis < kept.size(); ++axis) {
      from = from.Slice(axis, std::max<int64_t>(-before[axis], 0), kept[axis]);
      to = to.Slice(axis, std::max<int64_t>(before[axis], 0), kept[axis]);
    }
    Copy(from, to);
  };
}

}  // namespace

DEFINE_OPERATOR(Cast, PlanCast(plan, self, type, out), (self, type, out), const aclTensor* self,
                aclDataType type, aclTensor* out)
DEFINE_OPERATOR(InplaceCopy, PlanInplaceCopy(plan, self, source), (self, source), aclTensor* self,
                const aclTensor* source)
DEFINE_OPERATOR(InplaceFillScalar, PlanFill(plan, self, value), (self, value), aclTensor* self,
                const aclScalar* value)
DEFINE_OPERATOR(Permute, PlanPermute(plan, self, dims, out), (self, dims, out),
                const aclTensor* self, const aclIntArray* dims, aclTensor* out)
DEFINE_OPERATOR(Cat, PlanCat(plan, tensors, dim, out), (tensors, dim, out),
                const aclTensorList* tensors, int64_t dim, aclTensor* out)
DEFINE_OPERATOR(ConstantPadNd, PlanPad(plan, self, pad, value, out), (self, pad, value, out),
                const aclTensor* self, const aclIntArray* pad, const aclScalar* value,
                aclTensor* out)

}  // namespace cann_emulator
