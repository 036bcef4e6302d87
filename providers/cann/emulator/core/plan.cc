#include "core/plan.h"

#include <algorithm>
#include <cinttypes>

namespace cann_emulator {
namespace {

void RecordArgument(Plan& plan, const void* handle, const char* name) {
  if (handle == nullptr) Violate(kNullArgument, "%s is null", name);
  plan.arguments.push_back(handle);
}

bool FormatFitsRank(aclFormat format, int64_t rank) {
  return format == ACL_FORMAT_ND || (format == ACL_FORMAT_NC && rank == 2) ||
         (format == ACL_FORMAT_NCL && rank == 3) || (format == ACL_FORMAT_NCHW && rank == 4) ||
         (format == ACL_FORMAT_NCDHW && rank == 5);
}

// Each axis must step over all the axes with shorter strides, as in any slice of a dense tensor.
bool OverlapsItself(const Tensor& tensor) {
  if (tensor.size() == 0) return false;
  for (int64_t axis = 0; axis < tensor.rank(); ++axis) {
    int64_t reach = 0;
    for (int64_t other = 0; other < tensor.rank(); ++other) {
      if (other == axis || tensor.strides[other] > tensor.strides[axis]) continue;
      reach += (tensor.shape[other] - 1) * tensor.strides[other];
    }
    if (tensor.shape[axis] > 1 && tensor.strides[axis] <= reach) return true;
  }
  return false;
}

void RequireShape(const Tensor& tensor, const char* name, const Shape& shape) {
  if (tensor.shape == shape) return;
  Violate(kInvalidArgument, "%s has shape %s, not %s", name, Show(tensor.shape).c_str(),
          Show(shape).c_str());
}

}  // namespace

Objects& TheObjects() { return Immortal<Objects>(); }

Tensor Operands::operator()(const Tensor& planned) const {
  Tensor tensor = planned;
  tensor.data = bytes_[planned.slot].get();
  return tensor;
}

Tensor Plan::Input(const aclTensor* handle, const char* name, Types types, Ranks ranks) {
  RecordArgument(*this, handle, name);
  Descriptor descriptor = *TheObjects().tensors.Get(handle);
  Tensor& tensor = descriptor.tensor;
  if ((Only(tensor.type) & types) == 0) {
    Violate(kInvalidArgument, "%s cannot have type %s", name, TypeName(tensor.type));
  }
  if (tensor.rank() < ranks.least || tensor.rank() > ranks.most) {
    Violate(kInvalidArgument, "%s has rank %" PRId64 ", not %" PRId64 " to %" PRId64, name,
            tensor.rank(), ranks.least, ranks.most);
  }
  if (descriptor.storage_format != 0) Violate(kInvalidArgument, "%s is a converted weight", name);
  if (!FormatFitsRank(tensor.format, tensor.rank())) {
    Violate(kInvalidArgument, "%s has format %d, which does not suit its shape %s", name,
            tensor.format, Show(tensor.shape).c_str());
  }
  tensor.slot = operands.size();
  operands.push_back({name, descriptor, false});
  return tensor;
}

Tensor Plan::InputShaped(const aclTensor* handle, const char* name, Types types,
                         const Shape& shape) {
  Tensor tensor = Input(handle, name, types);
  RequireShape(tensor, name, shape);
  return tensor;
}

std::vector<Tensor> Plan::Inputs(const aclTensorList* handle, Types types, Ranks ranks) {
  RecordArgument(*this, handle, "the list");
  std::vector<Tensor> tensors;
  for (const aclTensor* item : *TheObjects().tensor_lists.Get(handle)) {
    tensors.push_back(Input(item, "a tensor of the list", types, ranks));
  }
  return tensors;
}

Tensor Plan::InOut(const aclTensor* handle, const char* name, Types types, Ranks ranks) {
  Tensor tensor = Input(handle, name, types, ranks);
  if (OverlapsItself(tensor)) {
    Violate(kInvalidArgument, "the strides of %s make it overlap itself", name);
  }
  operands.back().is_output = true;
  return tensor;
}

Tensor Plan::Output(const aclTensor* handle, const char* name, Types types, const Shape& shape) {
  Tensor tensor = InOut(handle, name, types);
  RequireShape(tensor, name, shape);
  return tensor;
}

Tensor Plan::OutputLike(const aclTensor* handle, const Tensor& model, const Shape& shape) {
  Tensor tensor = Output(handle, "out", Only(model.type), shape);
  Require(tensor.format == model.format, "out must have the format of the input");
  return tensor;
}

Scalar Plan::ScalarFor(const aclScalar* handle, const char* name, aclDataType type) {
  RecordArgument(*this, handle, name);
  const Scalar scalar = *TheObjects().scalars.Get(handle);
  if (!CanCast(scalar.type, type)) {
    Violate(kInvalidArgument, "%s has type %s, which does not convert to %s", name,
            TypeName(scalar.type), TypeName(type));
  }
  return scalar;
}

Shape Plan::Integers(const aclIntArray* handle, const char* name) {
  RecordArgument(*this, handle, name);
  Shape values = *TheObjects().int_arrays.Get(handle);
  for (int64_t value : values) {
    // Keeps the arithmetic on pads, strides and kernels from overflowing.
    if (value < INT32_MIN || value > INT32_MAX) {
      Violate(kInvalidArgument, "%s holds %" PRId64 ", which is past 32 bits", name, value);
    }
  }
  return values;
}

int64_t CheckAxis(int64_t axis, int64_t rank) {
  const int64_t count = std::max<int64_t>(rank, 1);
  if (axis < -count || axis >= count) {
    Violate(kInvalidArgument, "there is no axis %" PRId64 " at rank %" PRId64, axis, rank);
  }
  return axis < 0 ? axis + count : axis;
}

Shape CheckAxes(const Shape& axes, int64_t rank) {
  Shape checked;
  for (int64_t given : axes) {
    const int64_t axis = CheckAxis(given, rank);
    Require(std::count(checked.begin(), checked.end(), axis) == 0, "an axis is repeated");
    checked.push_back(axis);
  }
  return checked;
}

Shape BroadcastShapes(const Shape& first, const Shape& second) {
  if (first.size() < second.size()) return BroadcastShapes(second, first);
  Shape shape = first;
  for (size_t i = 0; i < second.size(); ++i) {
    int64_t& length = shape[first.size() - second.size() + i];
    if (length == 1) length = second[i];
    if (second[i] != 1 && second[i] != length) {
      Violate(kInvalidArgument, "%s and %s do not broadcast", Show(first).c_str(),
              Show(second).c_str());
    }
  }
  return shape;
}

bool CanCast(aclDataType from, aclDataType to) {
  if (to == ACL_BOOL) return from == ACL_BOOL;
  return IsReal(to) || !IsReal(from);
}

void RequireA2AndNd(const Plan& plan) {
  Require(plan.chip.IsIn(kA2AndA3), "this chip is not supported");
  for (const Plan::Operand& operand : plan.operands) {
    const Tensor& tensor = operand.descriptor.tensor;
    if (tensor.format != ACL_FORMAT_ND || tensor.size() == 0) {
      Violate(kInvalidArgument, "%s is empty, or its format is not ND", operand.name);
    }
  }
}

void RequireNotNd(const Tensor& tensor) {
  Require(tensor.format != ACL_FORMAT_ND, "the format must be NCL, NCHW or NCDHW, not ND");
}

}  // namespace cann_emulator
