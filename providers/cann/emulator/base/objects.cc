// The arguments of operators, and their executors.

#include <cstring>

#include "aclnn/aclnn_base.h"
#include "core/plan.h"

namespace cann_emulator {
namespace {

// More than any device holds, and small enough for sizes not to overflow.
constexpr double kMostElements = 0x1p48;

Shape CopyArray(const int64_t* values, uint64_t count) {
  if (count == 0) return {};
  if (values == nullptr) Violate(kNullArgument, "an array is null");
  return Shape(values, values + count);
}

Shape CopyDimensions(const int64_t* values, uint64_t count) {
  Shape shape = CopyArray(values, count);
  double elements = 1;
  for (int64_t length : shape) {
    Require(length >= 0, "a dimension is negative");
    if (length != 0) elements *= static_cast<double>(length);
  }
  Require(elements <= kMostElements, "the shape is too large");
  return shape;
}

void CheckViewFits(const Tensor& tensor, int64_t offset, int64_t stored) {
  Require(offset >= 0, "the offset is negative");
  double last = static_cast<double>(offset);
  for (size_t i = 0; i < tensor.shape.size(); ++i) {
    Require(tensor.strides[i] >= 0, "a stride is negative");
    last += static_cast<double>(tensor.shape[i] - 1) * static_cast<double>(tensor.strides[i]);
  }
  Require(tensor.size() == 0 || last < static_cast<double>(stored),
          "the view reaches past its storage");
}

// Destroying null does nothing, as in CANN.
template <typename Object>
aclnnStatus Destroy(const char* name, Handles<Object>& objects, const void* handle) {
  return ReleasingCall(name, kOperatorInternalError, [&](bool) {
    if (handle != nullptr) objects.Remove(handle);
  });
}

// The operands that were planned from this tensor object.
std::vector<size_t> SlotsOf(const Plan& plan, const aclTensor* tensor) {
  std::vector<size_t> slots;
  size_t slot = 0;
  for (const void* argument : plan.arguments) {
    if (argument == tensor) slots.push_back(slot);
    slot += TheObjects().tensors.Has(argument);
  }
  return slots;
}

// CANN generates these operators' code. Its hand-written ones ignore the index.
bool GoesByIndex(const Plan& plan) {
  return plan.name == "aclnnRmsNorm" || plan.name == "aclnnAddRmsNorm" ||
         plan.name == "aclnnRotaryPositionEmbedding";
}

}  // namespace

extern "C" {

aclnnStatus aclnnInit(const char*) {
  return Call(__func__, kOperatorInternalError, [] {
    static bool is_initialized = false;
    if (is_initialized) Decline(ACL_ERROR_REPEAT_INITIALIZE, "it may be called only once");
    is_initialized = true;
  });
}

aclTensor* aclCreateTensor(const int64_t* view_dims, uint64_t rank, aclDataType type,
                           const int64_t* strides, int64_t offset, aclFormat format,
                           const int64_t* storage_dims, uint64_t storage_rank, void* data) {
  void* handle = nullptr;
  Call(__func__, kOperatorInternalError, [&] {
    const size_t bits = type == ACL_INT4 ? 4 : 8 * ElementSize(type);
    Require(bits != 0, "no such type");
    const auto bytes = [&](int64_t count) { return (count * bits + 7) / 8; };
    Tensor tensor = DenseTensor(nullptr, type, CopyDimensions(view_dims, rank));
    tensor.format = format;
    if (strides != nullptr) tensor.strides = CopyArray(strides, rank);
    const Shape storage_shape = CopyDimensions(storage_dims, storage_rank);
    const int64_t stored = Product(storage_shape);
    CheckViewFits(tensor, offset, stored);
    const auto address = reinterpret_cast<uintptr_t>(data);
    Require(offset * bits % 8 == 0, "the view starts within a byte");
    const Range view{address + bytes(offset), bytes(tensor.Span())};
    handle =
        TheObjects().tensors.Add({tensor, {address, bytes(stored)}, view, storage_shape, offset});
  });
  return static_cast<aclTensor*>(handle);
}

aclScalar* aclCreateScalar(void* value, aclDataType type) {
  void* handle = nullptr;
  Call(__func__, kOperatorInternalError, [&] {
    if (value == nullptr) Violate(kNullArgument, "the value is null");
    Require(ElementSize(type) != 0 && (Only(type) & kAllTypes) != 0, "the type is not emulated");
    alignas(double) std::byte aligned[sizeof(double)];
    std::memcpy(aligned, value, ElementSize(type));
    const Tensor tensor = DenseTensor(aligned, type, {});
    handle = TheObjects().scalars.Add({type, Read<double>(tensor)[0], Read<int64_t>(tensor)[0]});
  });
  return static_cast<aclScalar*>(handle);
}

aclIntArray* aclCreateIntArray(const int64_t* values, uint64_t count) {
  void* handle = nullptr;
  Call(__func__, kOperatorInternalError,
       [&] { handle = TheObjects().int_arrays.Add(CopyArray(values, count)); });
  return static_cast<aclIntArray*>(handle);
}

aclTensorList* aclCreateTensorList(const aclTensor* const* tensors, uint64_t count) {
  void* handle = nullptr;
  Call(__func__, kOperatorInternalError, [&] {
    if (tensors == nullptr) Violate(kNullArgument, "the array is null");
    for (uint64_t i = 0; i < count; ++i) TheObjects().tensors.Get(tensors[i]);
    handle = TheObjects().tensor_lists.Add({tensors, tensors + count});
  });
  return static_cast<aclTensorList*>(handle);
}

aclnnStatus aclDestroyTensor(const aclTensor* tensor) {
  return Destroy(__func__, TheObjects().tensors, tensor);
}

aclnnStatus aclDestroyScalar(const aclScalar* scalar) {
  return Destroy(__func__, TheObjects().scalars, scalar);
}

aclnnStatus aclDestroyIntArray(const aclIntArray* array) {
  return Destroy(__func__, TheObjects().int_arrays, array);
}

aclnnStatus aclDestroyTensorList(const aclTensorList* list) {
  return ReleasingCall(__func__, kOperatorInternalError, [&](bool) {
    if (list == nullptr) return;
    const auto tensors = TheObjects().tensor_lists.Remove(list);
    for (const aclTensor* tensor : *tensors) TheObjects().tensors.Remove(tensor);
  });
}

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor) {
  return Call(__func__, kOperatorInternalError, [&] {
    Plan& plan = *TheObjects().executors.Get(executor);
    if (plan.is_plain_copy) {
      Decline(kOperatorInternalError, "this %s is a plain copy, which cannot be repeated",
              plan.name.c_str());
    }
    if (TheSettings().refuses_repetition) {
      Decline(kOperatorInternalError, "the executor comes from the thread's cache");
    }
    plan.is_repeatable = true;
  });
}

aclnnStatus aclSetTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor, void* data) {
  return Call(__func__, kOperatorInternalError, [&] {
    Plan& plan = *TheObjects().executors.Get(executor);
    Require(plan.is_repeatable, "the executor is not repeatable");
    Descriptor& descriptor = *TheObjects().tensors.Get(tensor);
    const auto address = reinterpret_cast<uintptr_t>(data);
    descriptor.view.address += address - descriptor.storage.address;
    descriptor.storage.address = address;

    const std::vector<size_t> slots = SlotsOf(plan, tensor);
    Require(!slots.empty(), "the executor was made with another tensor object");
    const bool is_there = index < plan.signature.size() && plan.signature[index] == tensor;
    Require(is_there || !GoesByIndex(plan),
            "the index is not the tensor's among the kernel's inputs and then its outputs");
    for (size_t slot : slots) {
      plan.operands[slot].descriptor.storage = descriptor.storage;
      plan.operands[slot].descriptor.view = descriptor.view;
    }
  });
}

aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor) {
  return ReleasingCall(__func__, kOperatorInternalError,
                       [&](bool) { TheObjects().executors.Remove(executor); });
}

}  // extern "C"
}  // namespace cann_emulator
