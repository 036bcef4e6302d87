// One call of an aclnn operator, as data that can be launched again and again.
#pragma once

#include <tuple>

#include "kernels/operand_bytes.h"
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
    has_plain_order_ = has_plain_order_ && operand;
    return operand ? Convert(*operand) : nullptr;
  }
  template <class T, class = std::enable_if_t<std::is_scalar_v<T>>>
  T Convert(T plain) {
    if (std::is_null_pointer_v<T>) has_plain_order_ = false;
    return plain;
  }

  // CANN finds a tensor by its place among the kernel's, which is in doubt behind a list or a null.
  bool CanMove() const { return has_plain_order_; }
  // Gives the tensors of a repeatable executor the addresses of another launch.
  void Move(aclOpExecutor* executor, const Addresses& addresses);
  // Destroys them all, and throws the first failure.
  void Release();

 private:
  struct Location {
    Place place;
    void* address;
  };

  // Valid while operands are converted.
  const Addresses& addresses_;
  bool has_plain_order_ = true;
  std::vector<Location> locations_;
  std::vector<aclTensor*> tensors_;
  std::vector<aclScalar*> scalars_;
  std::vector<aclIntArray*> arrays_;
  std::vector<aclTensorList*> lists_;
};

// Of all that an operator's checks may look at, and so of no address.
class OperandHash {
 public:
  void Add(const Tensor& tensor);
  void Add(const Scalar& scalar);
  void Add(const Shape& numbers);
  void Add(const std::vector<Tensor>& tensors);
  template <class T>
  void Add(const std::optional<T>& operand) {
    operand ? Add(*operand) : Add(nullptr);
  }
  template <class T, class = std::enable_if_t<std::is_scalar_v<T>>>
  void Add(T plain) {
    Mix(std::hash<T>()(plain));
  }

  size_t value() const { return value_; }

 private:
  void Mix(size_t part);

  size_t value_ = 0;
};

// The two functions of an aclnn operator. They are null if the installed CANN lacks them.
struct Operator {
  explicit Operator(const char* operator_name);

  std::string FirstPhase() const { return Text("aclnn", name, "GetWorkspaceSize"); }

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

// The results of an operator's GetWorkspaceSize function.
struct Prepared {
  aclnnStatus status = ACL_SUCCESS;
  uint64_t bytes = 0;
  aclOpExecutor* executor = nullptr;
};

// For an executor that is repeatable or was never launched. CANN frees any other in its launch.
void Discard(aclOpExecutor* executor) noexcept;

// What the calls of one launch share.
class Launch {
 public:
  Launch(const Step& step, size_t temporary_bytes, aclrtStream stream)
      : addresses_{step, step.scratch.Take(temporary_bytes)}, stream_(stream) {}

  const Addresses& addresses() const { return addresses_; }
  // The second phase.
  void Submit(const Operator& function, const Prepared& prepared, bool is_repeatable);

 private:
  const Addresses addresses_;
  const aclrtStream stream_;
};

class AnyCall {
 public:
  explicit AnyCall(const Operator& called) : function(called) {}
  virtual ~AnyCall() = default;

  // The first phase. `arguments` must last until the second.
  virtual Prepared Prepare(Arguments& arguments) const = 0;
  virtual size_t Hash() const = 0;
  // Of the tensors that it reads and writes.
  virtual size_t Bytes() const = 0;

  Prepared PrepareOrFail(Arguments& arguments) const;
  // Both phases.
  void Run(Launch& launch) const;

  const Operator& function;
};

// The operands are those of the operator's GetWorkspaceSize function.
template <class FirstPhase, class... Operands>
class TypedCall final : public AnyCall {
 public:
  explicit TypedCall(const TypedOperator<FirstPhase>& called, const Operands&... operands)
      : AnyCall(called), operands_(operands...) {}

  Prepared Prepare(Arguments& arguments) const override {
    Prepared prepared;
    // Braces convert them in their order.
    const auto convert = [&](const Operands&... each) {
      return std::tuple{arguments.Convert(each)..., &prepared.bytes, &prepared.executor};
    };
    prepared.status =
        std::apply(reinterpret_cast<FirstPhase*>(function.prepare), std::apply(convert, operands_));
    return prepared;
  }

  size_t Hash() const override {
    OperandHash hash;
    hash.Add(function.prepare);
    std::apply([&](const Operands&... each) { (hash.Add(each), ...); }, operands_);
    return hash.value();
  }

  size_t Bytes() const override {
    return std::apply([](const Operands&... each) { return (BytesIn(each) + ...); }, operands_);
  }

 private:
  const std::tuple<Operands...> operands_;
};

}  // namespace epforge::cann
