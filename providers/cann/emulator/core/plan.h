// The two phases of an operator. The first checks the arguments and leaves a Plan; the second
// checks the addresses and queues the plan's kernel.
#pragma once

#include <functional>

#include "aclnn/acl_meta.h"
#include "core/call_log.h"
#include "core/handles.h"
#include "core/memory.h"
#include "core/settings.h"
#include "core/tensor.h"

namespace cann_emulator {

// What aclCreateTensor was given.
struct Descriptor {
  Tensor tensor;
  Range storage;
  // The part of the storage from the view's first element to its last.
  Range view;
  Shape storage_shape;
  int64_t offset;
  // What aclnnTransConvolutionWeight has made of it, or 0.
  int64_t storage_format = 0;
};

struct Scalar {
  aclDataType type = ACL_INT64;
  double real = 1;
  int64_t integer = 1;
};

// Gives a kernel the memory of the tensors that were planned.
class Operands {
 public:
  explicit Operands(const std::vector<Bytes>& bytes) : bytes_(bytes) {}
  Tensor operator()(const Tensor& planned) const;

 private:
  const std::vector<Bytes>& bytes_;
};

struct Ranks {
  int64_t least = 0;
  int64_t most = 8;
};

struct Plan {
  struct Operand {
    const char* name;
    Descriptor descriptor;
    bool is_output;
  };

  // Each of these checks an argument, and records that the executor depends on it.
  Tensor Input(const aclTensor* handle, const char* name, Types types, Ranks ranks = {});
  Tensor InputShaped(const aclTensor* handle, const char* name, Types types, const Shape& shape);
  std::vector<Tensor> Inputs(const aclTensorList* handle, Types types, Ranks ranks);
  Tensor InOut(const aclTensor* handle, const char* name, Types types, Ranks ranks = {});
  Tensor Output(const aclTensor* handle, const char* name, Types types, const Shape& shape);
  // An output with the type and format of `model`.
  Tensor OutputLike(const aclTensor* handle, const Tensor& model, const Shape& shape);
  // A scalar that is to be combined with tensors of `type`.
  Scalar ScalarFor(const aclScalar* handle, const char* name, aclDataType type);
  Shape Integers(const aclIntArray* handle, const char* name);

  // `types`, and bfloat16 if the chip has it.
  Types AndBfloat16(Types types) const {
    return chip.has_bfloat16 ? types | Only(ACL_BF16) : types;
  }

  std::string name;
  Chip chip = {};
  int device = 0;
  std::vector<Operand> operands;
  std::vector<const void*> arguments;
  // The tensor parameters, in their order.
  std::vector<const aclTensor*> signature;
  std::function<void(const Operands&)> kernel;
  // Whether the output may lie exactly on an input.
  bool is_elementwise = false;
  // CANN cannot repeat an executor that only copies.
  bool is_plain_copy = false;
  bool is_repeatable = false;
  uint64_t workspace_size = 0;
  // Null if no log is kept.
  std::shared_ptr<LoggedCall> logged;
};

struct Objects {
  Handles<Descriptor> tensors{"tensors", kInvalidArgument};
  Handles<Scalar> scalars{"scalars", kInvalidArgument};
  Handles<Shape> int_arrays{"int_arrays", kInvalidArgument};
  Handles<std::vector<const aclTensor*>> tensor_lists{"tensor_lists", kInvalidArgument};
  Handles<Plan> executors{"executors", kInvalidArgument};
};

Objects& TheObjects();

// The axis counted from the front. A scalar has the one axis 0.
int64_t CheckAxis(int64_t axis, int64_t rank);
// Likewise, and none may be repeated.
Shape CheckAxes(const Shape& axes, int64_t rank);
Shape BroadcastShapes(const Shape& first, const Shape& second);
// Whether CANN converts by itself, which it does not from real to integer nor to bool.
bool CanCast(aclDataType from, aclDataType to);
void RequireNotNd(const Tensor& tensor);
// For an operator whose page lists only A2 chips, and only the format ND for its operands.
void RequireA2AndNd(const Plan& plan);

// `function` is the name of an operator's GetWorkspaceSize, and `arguments` are its others.
aclnnStatus Prepare(const char* function, Arguments arguments, uint64_t* workspace_size,
                    aclOpExecutor** executor, Callback<Plan&> make_plan);
aclnnStatus Launch(const char* name, void* workspace, uint64_t workspace_size,
                   aclOpExecutor* executor, aclrtStream stream);

#define DEFINE_LAUNCH(Name)                                                                   \
  extern "C" aclnnStatus aclnn##Name(void* workspace, uint64_t size, aclOpExecutor* executor, \
                                     aclrtStream stream) {                                    \
    return Launch(__func__, workspace, size, executor, stream);                               \
  }

#define UNPARENTHESIZED(...) __VA_ARGS__

// Defines both phases. `planning` is a statement that uses `plan` and the parameters, which are
// named in parentheses and then declared.
#define DEFINE_OPERATOR(Name, planning, names, ...)                                 \
  extern "C" aclnnStatus aclnn##Name##GetWorkspaceSize(__VA_ARGS__, uint64_t* size, \
                                                       aclOpExecutor** executor) {  \
    return Prepare(__func__, {UNPARENTHESIZED names}, size, executor,               \
                   [&](Plan& plan) { planning; });                                  \
  }                                                                                 \
  DEFINE_LAUNCH(Name)

}  // namespace cann_emulator
