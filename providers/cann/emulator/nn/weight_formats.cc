#include "nn/weight_formats.h"

#include <algorithm>
#include <numeric>

#include "aclnnop/aclnn_trans_convolution_weight.h"

namespace cann_emulator {
namespace {

constexpr int64_t kSide = 16;

int64_t Blocks(int64_t count, int64_t size = kSide) { return (count + size - 1) / size; }

int64_t FractalZ(int64_t groups) { return 0x5000004 | groups << 8; }

// Small groups are joined until their channels fill whole blocks.
Shape FractalZShape(const Shape& weight, int64_t groups) {
  const int64_t inputs = weight[1];
  const int64_t outputs = weight[0] / groups;
  const int64_t joined =
      std::min(std::lcm(kSide / std::gcd(inputs, kSide), kSide / std::gcd(outputs, kSide)), groups);
  return {Blocks(groups, joined) * Blocks(joined * inputs) * weight[2] * weight[3],
          Blocks(joined * outputs), kSide, kSide};
}

// Callers cannot rely on CANN's order, so the emulator has its own: backwards from the end.
int64_t PlaceInFractalZ(int64_t stored, int64_t index) { return stored - 1 - index; }

void CheckConvertible(const Chip& chip, const Shape& shape, bool is_transposed, int64_t groups) {
  Require(chip.IsIn(k310P), "only a 310P converts a convolution's weight");
  Require(shape.size() == 4 && Product(shape) > 0 && !is_transposed,
          "the weight must be that of a forward convolution over two axes");
  Require(groups >= 1 && groups <= 65535 && shape[0] % groups == 0,
          "groups does not fit the weight");
  RequireShortcuts("a converted weight");
}

// Makes all of the storage an operand.
Tensor PlanStorage(Plan& plan, const aclTensor* handle, Descriptor whole, bool is_output) {
  Require(whole.tensor.type == ACL_FLOAT16 && whole.tensor.IsDense() && whole.offset == 0,
          "a weight in a private format must be float16, and must not be a view");
  whole.tensor = DenseTensor(nullptr, ACL_FLOAT16, whole.storage_shape);
  whole.tensor.slot = plan.operands.size();
  whole.view = whole.storage;
  plan.arguments.push_back(handle);
  plan.operands.push_back({"the weight", whole, is_output});
  return whole.tensor;
}

const Descriptor& DescriptorOf(const aclTensor* handle) {
  if (handle == nullptr) Violate(kNullArgument, "the weight is null");
  return *TheObjects().tensors.Get(handle);
}

}  // namespace

void RequireShortcuts(const char* form) {
  if (TheSettings().refuses_shortcuts) Decline(kInvalidArgument, "%s is set to be refused", form);
}

Tensor Weight::At(const Operands& at, std::vector<uint16_t>& plain) const {
  if (is_plain) return at(tensor);
  const auto* stored = reinterpret_cast<const uint16_t*>(at(storage).data);
  plain.resize(tensor.size());
  for (size_t i = 0; i < plain.size(); ++i) plain[i] = stored[locate(i)];
  return DenseTensor(plain.data(), tensor.type, tensor.shape);
}

Weight MatrixInput(Plan& plan, const aclTensor* handle, Types types, Ranks ranks) {
  const Descriptor& given = DescriptorOf(handle);
  if (given.tensor.format != ACL_FORMAT_FRACTAL_NZ) {
    return {plan.Input(handle, "mat2", types, ranks)};
  }
  const Shape& shape = given.tensor.shape;
  Require(types == Only(ACL_FLOAT16), "FRACTAL_NZ needs float16 on both sides");
  Require(shape.size() == 2 && shape[0] > 1 && shape[1] > 1,
          "FRACTAL_NZ needs a matrix with more than one row and column");
  Require(given.storage_shape == Shape{Blocks(shape[1]), Blocks(shape[0]), kSide, kSide},
          "the storage of a FRACTAL_NZ matrix has the wrong shape");
  const Tensor storage = PlanStorage(plan, handle, given, false);
  RequireShortcuts("FRACTAL_NZ");
  const auto locate = [columns = shape[1], strip = storage.strides[0]](int64_t index) {
    const int64_t column = index % columns;
    return column / kSide * strip + index / columns * kSide + column % kSide;
  };
  return {given.tensor, false, storage, locate};
}

Weight FilterInput(Plan& plan, const aclTensor* handle, Types types, int64_t rank, int64_t groups,
                   bool is_transposed) {
  const Descriptor& given = DescriptorOf(handle);
  if (given.storage_format == 0) return {plan.Input(handle, "weight", types, {rank, rank})};
  Require(rank == 4 && !is_transposed && given.storage_format == FractalZ(groups),
          "the weight was converted for another convolution");
  const Tensor storage = PlanStorage(plan, handle, given, false);
  const auto locate = [stored = storage.size()](int64_t i) { return PlaceInFractalZ(stored, i); };
  return {given.tensor, false, storage, locate};
}

extern "C" aclnnStatus aclnnCalculateConvolutionWeightSize(const aclIntArray* extents,
                                                           bool transposed, int64_t groups,
                                                           aclDataType type, uint64_t* count) {
  return Call(__func__, kOperatorInternalError, [&] {
    if (!extents || !count) Violate(kNullArgument, "tensorShape or weightTensorSize is null");
    const Shape& shape = *TheObjects().int_arrays.Get(extents);
    Require(type == ACL_FLOAT16, "the type must be float16");
    CheckConvertible(TheSettings().chip, shape, transposed, groups);
    *count = Product(FractalZShape(shape, groups));
  });
}

// As in CANN, the first phase already changes the object `out`.
extern "C" aclnnStatus aclnnTransConvolutionWeightGetWorkspaceSize(const aclTensor* in,
                                                                   bool transposed, int64_t groups,
                                                                   aclTensor* out, uint64_t* size,
                                                                   aclOpExecutor** executor) {
  Descriptor changed;
  const aclnnStatus status =
      Prepare(__func__, {in, transposed, groups, out}, size, executor, [&](Plan& plan) {
        const Tensor x = plan.Input(in, "weightIn", kFloats, {4, 4});
        changed = DescriptorOf(out);
        Require(x.format == ACL_FORMAT_NCHW && changed.tensor.format == ACL_FORMAT_NCHW &&
                    changed.tensor.shape == x.shape && changed.storage_format == 0,
                "both weights must be NCHW, and have one shape");
        CheckConvertible(plan.chip, x.shape, transposed, groups);
        changed.storage_format = FractalZ(groups);
        changed.storage_shape = FractalZShape(x.shape, groups);
        changed.storage.size = Product(changed.storage_shape) * sizeof(uint16_t);
        const Tensor y = PlanStorage(plan, out, changed, true);
        plan.kernel = [=](const Operands& at) {
          const std::vector<float> given = Read<float>(at(x));
          std::vector<float> stored(y.size());
          for (size_t i = 0; i < given.size(); ++i) {
            stored[PlaceInFractalZ(stored.size(), i)] = given[i];
          }
          Write(stored, at(y));
        };
      });
  if (status != ACL_SUCCESS) return status;
  const std::lock_guard lock(TheProcess().mutex);
  *TheObjects().tensors.Get(out) = changed;
  return status;
}
DEFINE_LAUNCH(TransConvolutionWeight)

}  // namespace cann_emulator
