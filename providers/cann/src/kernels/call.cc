#include "kernels/call.h"

#include <utility>

#include "graph/log.h"

namespace epforge::cann {
namespace {

// Convolution and the pools reject the plain format, and the others take either.
aclFormat FormatOf(const Tensor& tensor, size_t rank) {
  if (tensor.is_blocked) return ACL_FORMAT_FRACTAL_NZ;
  if (tensor.is_plain) return ACL_FORMAT_ND;
  if (rank == 3) return ACL_FORMAT_NCL;
  if (rank == 4) return ACL_FORMAT_NCHW;
  return rank == 5 ? ACL_FORMAT_NCDHW : ACL_FORMAT_ND;
}

template <class Object>
Object* Keep(std::vector<Object*>& objects, const char* call, Object* created) {
  if (!created) Fail(DescribeNull(call));
  objects.push_back(created);
  return created;
}

}  // namespace

aclDataType AclType(DataType type) {
  switch (type) {
    case DataType::kFloat:
      return ACL_FLOAT;
    case DataType::kFloat16:
      return ACL_FLOAT16;
    case DataType::kBfloat16:
      return ACL_BF16;
    case DataType::kDouble:
      return ACL_DOUBLE;
    case DataType::kInt4:
      return ACL_INT4;
    case DataType::kInt8:
      return ACL_INT8;
    case DataType::kUint8:
      return ACL_UINT8;
    case DataType::kInt16:
      return ACL_INT16;
    case DataType::kInt32:
      return ACL_INT32;
    case DataType::kInt64:
      return ACL_INT64;
    case DataType::kBool:
      return ACL_BOOL;
    default:
      Fail("CANN is given no tensors of the type ", Name(type));
  }
}

Arguments::~Arguments() {
  LoggingFailure([&] { Release(); });
}

aclTensor* Arguments::Convert(const Tensor& tensor) {
  if (tensor.object) {
    has_plain_order_ = false;
    return tensor.object;
  }
  const View view = tensor.Layout();
  const size_t rank = view.shape.size();
  if (rank > kMaxRank) Fail("the shape ", view.shape, " has more axes than CANN's ", kMaxRank);
  locations_.push_back({tensor.data, addresses_(tensor.data)});
  return Keep(
      tensors_, "aclCreateTensor",
      Acl().aclCreateTensor(view.shape.data(), rank, AclType(tensor.type), view.strides.data(),
                            view.offset, FormatOf(tensor, rank), tensor.shape.data(),
                            tensor.shape.size(), addresses_(tensor.data)));
}

aclScalar* Arguments::Convert(const Scalar& scalar) {
  DataType type = scalar.type;
  if (type == DataType::kFloat16) type = DataType::kFloat;
  if (kIntegers.Has(type)) type = DataType::kInt64;
  HostTensor value = HostTensor::Of(type, {}, {scalar.value});
  return Keep(scalars_, "aclCreateScalar", Acl().aclCreateScalar(value.data(), AclType(type)));
}

aclIntArray* Arguments::Convert(const Shape& numbers) {
  return Keep(arrays_, "aclCreateIntArray",
              Acl().aclCreateIntArray(numbers.data(), numbers.size()));
}

aclTensorList* Arguments::Convert(const std::vector<Tensor>& tensors) {
  has_plain_order_ = false;
  const size_t first = tensors_.size();
  for (const Tensor& tensor : tensors) Convert(tensor);
  aclTensorList* list = Keep(lists_, "aclCreateTensorList",
                             Acl().aclCreateTensorList(&tensors_[first], tensors.size()));
  // The list now owns them.
  tensors_.resize(first);
  return list;
}

void Arguments::Move(aclOpExecutor* executor, const Addresses& addresses) {
  for (size_t i = 0; i < locations_.size(); ++i) {
    void* const address = addresses(locations_[i].place);
    if (std::exchange(locations_[i].address, address) == address) continue;
    CALL_ACL(aclSetTensorAddr, executor, i, tensors_[i], address);
  }
}

void Arguments::Release() {
  std::string failure;
  const auto destroy_all = [&](auto& objects, const char* call, auto destroy) {
    for (auto* object : std::exchange(objects, {})) {
      const aclnnStatus code = destroy(object);
      if (code != ACL_SUCCESS && failure.empty()) failure = DescribeFailure(call, code);
    }
  };
  destroy_all(tensors_, "aclDestroyTensor", Acl().aclDestroyTensor);
  destroy_all(scalars_, "aclDestroyScalar", Acl().aclDestroyScalar);
  destroy_all(arrays_, "aclDestroyIntArray", Acl().aclDestroyIntArray);
  destroy_all(lists_, "aclDestroyTensorList", Acl().aclDestroyTensorList);
  if (!failure.empty()) Fail(failure);
}

void OperandHash::Add(const Tensor& tensor) {
  Add(tensor.type);
  Add(tensor.is_plain);
  Add(tensor.is_blocked);
  Add(tensor.shape);
  if (!tensor.view) return;
  Add(tensor.view->shape);
  Add(tensor.view->strides);
  Add(tensor.view->offset);
}

void OperandHash::Add(const Scalar& scalar) {
  Add(scalar.type);
  Add(scalar.value);
}

void OperandHash::Add(const Shape& numbers) {
  Add(numbers.size());
  for (int64_t number : numbers) Add(number);
}

void OperandHash::Add(const std::vector<Tensor>& tensors) {
  Add(tensors.size());
  for (const Tensor& tensor : tensors) Add(tensor);
}

void OperandHash::Mix(size_t part) {
  constexpr size_t kOddWithMixedBits = 0x9e3779b97f4a7c15;
  value_ = (value_ ^ part ^ value_ >> 29) * kOddWithMixedBits + 1;
}

Operator::Operator(const char* operator_name)
    : name(operator_name),
      prepare(FindFunction(Text("aclnn", name, "GetWorkspaceSize"))),
      launch(reinterpret_cast<decltype(launch)>(FindFunction(Text("aclnn", name)))) {}

void Discard(aclOpExecutor* executor) noexcept {
  LoggingFailure([&] { CALL_ACL(aclDestroyAclOpExecutor, executor); });
}

void Launch::Submit(const Operator& function, const Prepared& prepared, bool is_repeatable) {
  void* workspace = nullptr;
  try {
    workspace = addresses_.step.scratch.Workspace(prepared.bytes);
  } catch (...) {
    if (!is_repeatable) Discard(prepared.executor);
    throw;
  }
  const aclnnStatus code = function.launch(workspace, prepared.bytes, prepared.executor, stream_);
  if (code != ACL_SUCCESS) CheckStatus(Text("aclnn", function.name), code);
}

Prepared AnyCall::PrepareOrFail(Arguments& arguments) const {
  const Prepared prepared = Prepare(arguments);
  if (prepared.status == ACL_SUCCESS) return prepared;
  const std::string message = DescribeFailure(function.FirstPhase(), prepared.status);
  if (prepared.status == kInvalidOperand || prepared.status == kNoResult ||
      prepared.status == kNoKernel) {
    throw Rejection(message);
  }
  Fail(message);
}

void AnyCall::Run(Launch& launch) const {
  Arguments arguments(launch.addresses());
  launch.Submit(function, PrepareOrFail(arguments), /*is_repeatable=*/false);
  arguments.Release();
}

}  // namespace epforge::cann
