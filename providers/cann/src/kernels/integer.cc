// Products of bytes, with exact int32 sums.

#include <algorithm>

#include "kernels/registry.h"

namespace epforge::cann {
namespace {

// CANN's limit on the last axis of each factor, rounded down so that the parts stay aligned.
constexpr int64_t kMaxIntegerDepth = 65535 / 64 * 64;
// Up to this many products of bytes, float32 holds every partial sum.
constexpr int64_t kMaxFloatDepth = (1 << 24) / (128 * 128);

// The factors are [batch, rows, depth] and [batch, columns, depth].
using Method = void(Launcher&, const Tensor& left, const Tensor& right, const Tensor& out);

// CANN 9.1 deprecates QuantMatmulV3 in favour of V5, which CANN 8.1 lacks.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
void MultiplyAsIntegers(Launcher& l, const Tensor& left, const Tensor& right, const Tensor& out) {
  const Tensor scale = l.Constant(1);
  l.Call(ACLNN(QuantMatmulV3), Packed(l, left, left.type).Plain(),
         Packed(l, right, right.type).Plain(), scale, nullptr, nullptr, /*transposeX1=*/false,
         /*transposeX2=*/true, out.Plain());
}
#pragma GCC diagnostic pop

// These chips give an integer product only as float16 or int8. Bytes are exact in float16, though,
// and their float product comes with float32 sums.
void MultiplyAsFloats(Launcher& l, const Tensor& left, const Tensor& right, const Tensor& out) {
  const Tensor sums = l.Floats(out.shape);
  l.Call(ACLNN(Matmul), Packed(l, left, DataType::kFloat),
         Packed(l, right.Turned(), DataType::kFloat), sums, kAllowLower);
  l.Call(ACLNN(Cast), sums, ACL_INT32, out);
}

void LaunchByteMatMul(Launcher& l) {
  const Shape given = l.In(1).shape;
  const int64_t depth = given.back();
  const int64_t columns = given[given.size() - 2];
  const int64_t batch = ElementCount(given, 0, given.size() - 2);
  const int64_t rows = ElementCount(l.In(0).shape) / depth / batch;
  const Tensor left = l.In(0).As({batch, rows, depth});
  const Tensor right = l.In(1).As({batch, columns, depth});
  const Tensor out = l.Out().As({batch, rows, columns});

  const bool as_floats = l.chip.is_float16_chip();
  Method* const multiply = as_floats ? MultiplyAsFloats : MultiplyAsIntegers;
  const int64_t limit = as_floats ? kMaxFloatDepth : kMaxIntegerDepth;
  for (int64_t start = 0; start < depth; start += limit) {
    const Launcher::Scope scope(l);
    const int64_t count = std::min(limit, depth - start);
    const Tensor part = start == 0 ? out : l.Temporary(out.type, out.shape);
    multiply(l, Crop(left, {0, 0, start}, {batch, rows, count}),
             Crop(right, {0, 0, start}, {batch, columns, count}), part);
    if (start > 0) l.Call(ACLNN(Add), out, part, Scalar{out.type, 1}, out);
  }
}

const KernelRegistration kRegistration{
    {OpKind::kByteMatMul,
     DataType::kInt8,
     {"QuantMatmulV3", "Matmul", "Cast", "Add"},
     LaunchByteMatMul},
};

}  // namespace
}  // namespace epforge::cann
