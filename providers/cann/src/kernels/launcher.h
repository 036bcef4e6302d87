// Turns a kernel's tensors and numbers into CANN's objects, and launches aclnn operators.
#pragma once

#include "chip.h"
#include "device/runtime.h"
#include "graph/view.h"
#include "operators.h"
#include "status.h"

namespace epforge::cann {

// CANN's limit for every tensor.
inline constexpr size_t kMaxRank = 8;

// Contiguous device memory of `shape`, or, with a view, some of its elements.
struct Tensor {
  void* data;
  DataType type;
  Shape shape;
  std::optional<View> view = {};

  Tensor As(Shape other) const { return {data, type, std::move(other)}; }
  Tensor Flat() const { return As({ElementCount(shape)}); }
  Tensor Through(View other) const { return {data, type, {ElementCount(shape)}, std::move(other)}; }
  View Layout() const { return view ? *view : View::Whole(shape); }
};

// A number that goes with a tensor of `type`.
struct Scalar {
  DataType type;
  Number value;
};

inline Scalar Real(Number value) { return {DataType::kFloat, value}; }

aclDataType AclType(DataType type);

// The CANN objects of one call.
class Arguments {
 public:
  Arguments() = default;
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

class Launcher {
  // Scratch memory, which is handed out from the front.
  struct Slab {
    char* data;
    size_t size;
    size_t used;
  };

 public:
  // The temporaries that are made in its lifetime give their memory to later ones. The stream runs
  // in order, so it is done with them by then.
  class Scope {
   public:
    explicit Scope(Launcher& launcher) : launcher_(launcher), outer_(launcher.slabs_) {}
    Scope(const Scope&) = delete;
    ~Scope();

   private:
    Launcher& launcher_;
    const std::vector<Slab> outer_;
  };

  Launcher(const Step& launched, aclrtStream stream, Chip& session_chip)
      : step(launched), op(launched.op), chip(session_chip), stream_(stream) {}

  Tensor In(size_t index) const { return Of(op.inputs[index]); }
  std::optional<Tensor> OptionalIn(size_t index) const;
  Tensor Out() const { return Of(op.output); }
  Tensor Temporary(DataType type, Shape shape);
  Tensor Floats(Shape shape) { return Temporary(DataType::kFloat, std::move(shape)); }
  // A float32 tensor of one element.
  Tensor Constant(Number value);
  // Takes room for many temporaries at once. Scratch memory that grew for each of them would hold
  // all its earlier sizes until the first run ends.
  void Reserve(size_t bytes);

  // The operands are those of the operator's GetWorkspaceSize function.
  template <class Prepare, class... Operands>
  void Call(const TypedOperator<Prepare>& function, const Operands&... operands) {
    Arguments arguments;
    uint64_t bytes = 0;
    aclOpExecutor* executor = nullptr;
    const aclnnStatus code = reinterpret_cast<Prepare*>(function.prepare)(
        arguments.Convert(operands)..., &bytes, &executor);
    Submit(function, code, bytes, executor);
    arguments.Release();
  }

  const Step& step;
  const Op& op;
  Chip& chip;

 private:
  Tensor Of(ValueId id) const;
  void* Take(size_t bytes);
  void Submit(const Operator& function, aclnnStatus prepared, uint64_t bytes,
              aclOpExecutor* executor);

  const aclrtStream stream_;
  std::vector<Slab> slabs_;
};

}  // namespace epforge::cann
