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

// CANN frees an executor when it is launched. Only a repeatable one can be destroyed instead.
void Discard(aclOpExecutor* executor) {
  using Function = decltype(&aclDestroyAclOpExecutor);
  const auto keep = reinterpret_cast<Function>(FindFunction("aclSetAclOpExecutorRepeatable"));
  const auto destroy = reinterpret_cast<Function>(FindFunction("aclDestroyAclOpExecutor"));
  if (keep && destroy && keep(executor) == ACL_SUCCESS) destroy(executor);
  Acl().aclGetRecentErrMsg();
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
  if (tensor.object) return tensor.object;
  const View view = tensor.Layout();
  const size_t rank = view.shape.size();
  if (rank > kMaxRank) Fail("the shape ", view.shape, " has more axes than CANN's ", kMaxRank);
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
  const size_t first = tensors_.size();
  for (const Tensor& tensor : tensors) Convert(tensor);
  aclTensorList* list = Keep(lists_, "aclCreateTensorList",
                             Acl().aclCreateTensorList(&tensors_[first], tensors.size()));
  // The list now owns them.
  tensors_.resize(first);
  return list;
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

Operator::Operator(const char* operator_name)
    : name(operator_name),
      prepare(FindFunction(Text("aclnn", name, "GetWorkspaceSize"))),
      launch(reinterpret_cast<decltype(launch)>(FindFunction(Text("aclnn", name)))) {}

void Launch::Submit(const Operator& function, aclnnStatus prepared, uint64_t bytes,
                    aclOpExecutor* executor) {
  if (prepared != ACL_SUCCESS) {
    const std::string message =
        DescribeFailure(Text("aclnn", function.name, "GetWorkspaceSize"), prepared);
    if (prepared == kInvalidOperand) throw Rejection(message);
    Fail(message);
  }
  void* workspace = nullptr;
  try {
    workspace = addresses_.step.scratch.Workspace(bytes);
  } catch (...) {
    Discard(executor);
    throw;
  }
  const aclnnStatus code = function.launch(workspace, bytes, executor, stream_);
  if (code != ACL_SUCCESS) CheckStatus(Text("aclnn", function.name), code);
}

}  // namespace epforge::cann
