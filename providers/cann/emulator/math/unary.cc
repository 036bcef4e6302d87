#include <cmath>

#include "aclnnop/aclnn_abs.h"
#include "aclnnop/aclnn_acos.h"
#include "aclnnop/aclnn_acosh.h"
#include "aclnnop/aclnn_asin.h"
#include "aclnnop/aclnn_asinh.h"
#include "aclnnop/aclnn_atan.h"
#include "aclnnop/aclnn_atanh.h"
#include "aclnnop/aclnn_ceil.h"
#include "aclnnop/aclnn_clamp.h"
#include "aclnnop/aclnn_cos.h"
#include "aclnnop/aclnn_cosh.h"
#include "aclnnop/aclnn_erf.h"
#include "aclnnop/aclnn_exp.h"
#include "aclnnop/aclnn_floor.h"
#include "aclnnop/aclnn_log.h"
#include "aclnnop/aclnn_logical_not.h"
#include "aclnnop/aclnn_neg.h"
#include "aclnnop/aclnn_reciprocal.h"
#include "aclnnop/aclnn_round.h"
#include "aclnnop/aclnn_sign.h"
#include "aclnnop/aclnn_sin.h"
#include "aclnnop/aclnn_sinh.h"
#include "aclnnop/aclnn_sqrt.h"
#include "aclnnop/aclnn_tan.h"
#include "aclnnop/aclnn_tanh.h"
#include "core/elementwise.h"

namespace cann_emulator {
namespace {

int64_t Negated(int64_t x) { return WrappingMultiply(x, -1); }
int64_t Magnitude(int64_t x) { return x < 0 ? Negated(x) : x; }
int64_t Unchanged(int64_t x) { return x; }
int64_t SignOf(int64_t x) { return (x > 0) - (x < 0); }

void PlanLogicalNot(Plan& plan, const aclTensor* self, aclTensor* out) {
  const Tensor x = plan.Input(self, "self", kAllTypes);
  const Tensor y = plan.Output(out, "out", Only(ACL_BOOL), x.shape);
  plan.is_elementwise = true;
  plan.kernel = [=](const Operands& at) {
    std::vector<double> values = Read<double>(at(x));
    for (double& value : values) value = value == 0;
    Write(values, at(y));
  };
}

template <typename T>
void ClampTo(const Tensor& x, T low, T high, const Tensor& y) {
  std::vector<T> values = Read<T>(x);
  for (T& value : values) value = Smaller(Larger(value, low), high);
  Write(values, y);
}

void PlanClamp(Plan& plan, const aclTensor* self, const aclScalar* min, const aclScalar* max,
               aclTensor* out) {
  const Tensor x = plan.Input(self, "self", kNumbers, {1, 8});
  const Tensor y = plan.OutputLike(out, x, x.shape);
  if (min == nullptr && max == nullptr) Violate(kNullArgument, "both bounds are null");
  const Scalar low = min != nullptr ? plan.ScalarFor(min, "clipValueMin", x.type)
                                    : Scalar{x.type, -HUGE_VAL, INT64_MIN};
  const Scalar high = max != nullptr ? plan.ScalarFor(max, "clipValueMax", x.type)
                                     : Scalar{x.type, HUGE_VAL, INT64_MAX};
  plan.is_elementwise = true;
  plan.kernel = [=](const Operands& at) {
    if (IsReal(x.type)) {
      ClampTo(at(x), low.real, high.real, at(y));
    } else {
      ClampTo(at(x), low.integer, high.integer, at(y));
    }
  };
}

// The largest magnitude that rounding gives. A 310P and the first 910 round to an int32 and back.
double RoundingLimit(const Plan& plan, const aclTensor* self) {
  const Handles<Descriptor>& tensors = TheObjects().tensors;
  const bool is_double = tensors.Has(self) && tensors.Get(self)->tensor.type == ACL_DOUBLE;
  return plan.chip.IsIn(k310P | k910) && !is_double ? 0x1p31 : HUGE_VAL;
}

}  // namespace

#define DEFINE_ROUNDING(Name, types, rounded)                                             \
  DEFINE_OPERATOR(                                                                        \
      Name,                                                                               \
      PlanUnary(plan, self, out,                                                          \
                Unary{types, REAL_MAP(Smaller(Larger(rounded, -p[0]), p[0])), Unchanged}, \
                {RoundingLimit(plan, self)}),                                             \
      (self, out), const aclTensor* self, aclTensor* out)

DEFINE_UNARY(Abs, kAllTypes, REAL_MAP(std::fabs(x)), Magnitude)
DEFINE_UNARY(Neg, plan.AndBfloat16(kReals | kIndices | Only(ACL_INT8)), REAL_MAP(-x), Negated)
DEFINE_UNARY(Exp, kReals, REAL_MAP(std::exp(x)))
DEFINE_UNARY(Log, kReals, REAL_MAP(std::log(x)), nullptr, Ranks{1, 8})
DEFINE_UNARY(Sin, kReals, REAL_MAP(std::sin(x)), nullptr, {}, /*accepts_empty=*/false)
DEFINE_UNARY(Cos, kReals, REAL_MAP(std::cos(x)))
DEFINE_ROUNDING(Floor, kReals, std::floor(x))
DEFINE_ROUNDING(Ceil, kReals, std::ceil(x))
// Adding zero turns -0 into 0.
DEFINE_ROUNDING(Round, kReals | kIndices, std::nearbyint(x) + 0.0)
DEFINE_UNARY(Reciprocal, kReals, REAL_MAP(1 / x))
DEFINE_UNARY(Sqrt, kReals, REAL_MAP(std::sqrt(x)))
DEFINE_UNARY(Erf, kReals, REAL_MAP(std::erf(x)))
DEFINE_UNARY(Tanh, kFloats, REAL_MAP(std::tanh(x)))
DEFINE_UNARY(Tan, kReals, REAL_MAP(std::tan(x)))
DEFINE_UNARY(Asin, kReals, REAL_MAP(std::asin(x)))
DEFINE_UNARY(Acos, kReals, REAL_MAP(std::acos(x)))
DEFINE_UNARY(Atan, kReals, REAL_MAP(std::atan(x)))
DEFINE_UNARY(Sinh, kReals, REAL_MAP(std::sinh(x)))
DEFINE_UNARY(Cosh, kReals, REAL_MAP(std::cosh(x)))
DEFINE_UNARY(Asinh, kReals, REAL_MAP(std::asinh(x)))
DEFINE_UNARY(Acosh, kReals, REAL_MAP(std::acosh(x)))
DEFINE_UNARY(Atanh, kReals, REAL_MAP(std::atanh(x)))
DEFINE_UNARY(Sign, kReals | kIndices | Only(ACL_BOOL), REAL_MAP((x > 0) - (x < 0)), SignOf,
             Ranks{1, 8})

DEFINE_OPERATOR(LogicalNot, PlanLogicalNot(plan, self, out), (self, out), const aclTensor* self,
                aclTensor* out)
DEFINE_OPERATOR(Clamp, PlanClamp(plan, self, min, max, out), (self, min, max, out),
                const aclTensor* self, const aclScalar* min, const aclScalar* max, aclTensor* out)

}  // namespace cann_emulator
