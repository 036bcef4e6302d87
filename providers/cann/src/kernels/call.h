// One call of an aclnn operator, as data that can be launched again and again.
#pragma once

#include <tuple>

#include "kernels/tensor.h"
#include "operators.h"
#include "status.h"

namespace epforge::cann {

aclDataType AclType(DataType type);

// The CANN objects of one call.
class Arguments {
 public:
  explicit Arguments(const Addresses& addresses) : addresses_(addresses) {}
  Arguments(const Arguments&) = delete;
  ~Arguments();

  aclTensor* Convert(const Tensor& tensor);
  aclScalar* Convert(const Scalar& scalar);
  aclIntArray* Convert(const Shape& numbers);
  aclTensorList* Convert(const std::vector<Tensor>& tensors);
  template <class T>
  auto Convert(const std::optional<T>& operand) {
    return operand ? Convert(*operand) : nullptr;
  }
  template <class T, class = std::enable_if_t<std::is_scalar_v<T>>>
  T Convert(T plain) {
    return plain;
  }

  // Destroys them all, and throws the first failure.
  void Release();

 private:
  const Addresses& addresses_;
  std::vector<aclTensor*> tensors_;
  std::vector<aclScalar*> scalars_;
  std::vector<aclIntArray*> arrays_;
  std::vector<aclTensorList*> lists_;
};

// The two functions of an aclnn operator. They are null if the installed CANN lacks them.
struct Operator {
  explicit Operator(const char* operator_name);

  const char* name;
  void* prepare;
  aclnnStatus (*launch)(void*, uint64_t, aclOpExecutor*, aclrtStream);
};

template <class Prepare>
struct TypedOperator : Operator {
  using Operator::Operator;
};

// The operator aclnn<name>, typed by its header.
#define ACLNN(name)                                                                   \
  []() -> const auto& {                                                               \
    static const TypedOperator<decltype(aclnn##name##GetWorkspaceSize)> found(#name); \
    return found;                                                                     \
  }()

// CANN has no kernel for these operands.
class Rejection : public Error {
 public:
  using Error::Error;
};

// What the calls of one launch share.
class Launch {
 public:
  Launch(const Step& step, size_t temporary_bytes, aclrtStream stream)
      : addresses_{step, step.scratch.Take(temporary_bytes)}, stream_(stream) {}

  const Addresses& addresses() const { return addresses_; }
  // The arguments are the results of the operator's GetWorkspaceSize function.
  void Submit(const Operator& function, aclnnStatus prepared, uint64_t bytes,
              aclOpExecutor* executor);

 private:
  const Addresses addresses_;
  const aclrtStream stream_;
};

class AnyCall {
 public:
  virtual ~AnyCall() = default;
  virtual void Run(Launch& launch) const = 0;
};

// The operands are those of the operator's GetWorkspaceSize function.
template <class Prepare, class... Operands>
class TypedCall final : public AnyCall {
 public:
  explicit TypedCall(const TypedOperator<Prepare>& function, const Operands&... operands)
      : function_(function), operands_(operands...) {}

  void Run(Launch& launch) const override {
    Arguments arguments(launch.addresses());
    uint64_t bytes = 0;
    aclOpExecutor* executor = nullptr;
    const auto prepare = [&](const Operands&... each) {
      return reinterpret_cast<Prepare*>(function_.prepare)(arguments.Convert(each)..., &bytes,
                                                           &executor);
    };
    const aclnnStatus code = std::apply(prepare, operands_);
    launch.Submit(function_, code, bytes, executor);
    arguments.Release();
  }

 private:
  const Operator& function_;
  const std::tuple<Operands...> operands_;
};

}  // namespace epforge::cann
