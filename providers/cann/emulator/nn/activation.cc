#include <algorithm>
#include <cmath>

#include "aclnnop/aclnn_elu.h"
#include "aclnnop/aclnn_gelu_v2.h"
#include "aclnnop/aclnn_hardswish.h"
#include "aclnnop/aclnn_leaky_relu.h"
#include "aclnnop/aclnn_mish.h"
#include "aclnnop/aclnn_relu.h"
#include "aclnnop/aclnn_sigmoid.h"
#include "aclnnop/aclnn_silu.h"
#include "aclnnop/aclnn_softplus.h"
#include "core/elementwise.h"

namespace cann_emulator {
namespace {

constexpr double kSqrtHalf = 0.70710678118654752;
constexpr double kSqrtTwoOverPi = 0.79788456080286536;

constexpr Unary kRelu{kFloats | Only(ACL_INT8) | Only(ACL_INT32), REAL_MAP(Larger(x, 0.0)),
                      [](int64_t x) { return Larger<int64_t>(x, 0); }};
constexpr Unary kHardswish{kFloats, REAL_MAP(std::clamp(x + 3, 0.0, 6.0) * x / 6)};
constexpr Unary kExactGelu{kFloats, REAL_MAP(std::erfc(-x * kSqrtHalf) * x / 2)};
constexpr Unary kTanhGelu{
    kFloats, REAL_MAP((1 + std::tanh(kSqrtTwoOverPi * (x + 0.044715 * x * x * x))) * x / 2)};
constexpr Unary kLeakyRelu{kFloats, REAL_MAP(x < 0 ? p[0] * x : x)};
constexpr Unary kElu{kFloats, REAL_MAP((x > 0 ? x : p[0] * std::expm1(x * p[2])) * p[1])};
constexpr Unary kSoftplus{kFloats,
                          REAL_MAP(p[0] * x > p[1] ? x : std::log1p(std::exp(p[0] * x)) / p[0])};

double RealArgument(Plan& plan, const aclScalar* handle, const char* name) {
  return plan.ScalarFor(handle, name, ACL_FLOAT).real;
}

void PlanGelu(Plan& plan, const aclTensor* x, int64_t approximate, aclTensor* y) {
  Require(approximate == 0 || approximate == 1, "approximate must be 0 or 1");
  PlanUnary(plan, x, y, approximate == 0 ? kExactGelu : kTanhGelu);
}

void PlanLeakyRelu(Plan& plan, const aclTensor* self, const aclScalar* handle, aclTensor* out) {
  const Scalar slope = plan.ScalarFor(handle, "negativeSlope", ACL_FLOAT);
  Require(slope.type == ACL_FLOAT, "negativeSlope must have type float");
  PlanUnary(plan, self, out, kLeakyRelu, {slope.real});
}

}  // namespace

DEFINE_UNARY(Sigmoid, kFloats, REAL_MAP(1 / (1 + std::exp(-x))), nullptr, {},
             /*accepts_empty=*/false)
DEFINE_UNARY(Silu, kFloats, REAL_MAP(x / (1 + std::exp(-x))))
DEFINE_UNARY(Mish, kFloats, REAL_MAP(std::tanh(std::log1p(std::exp(x))) * x))

// CANN declares the output of these two const.
DEFINE_OPERATOR(Relu, PlanUnary(plan, self, out, kRelu), (self, out), const aclTensor* self,
                const aclTensor* out)
DEFINE_OPERATOR(Hardswish, PlanUnary(plan, self, out, kHardswish), (self, out),
                const aclTensor* self, const aclTensor* out)

DEFINE_OPERATOR(GeluV2, PlanGelu(plan, x, approximate, y), (x, approximate, y), const aclTensor* x,
                int64_t approximate, aclTensor* y)
DEFINE_OPERATOR(LeakyRelu, PlanLeakyRelu(plan, self, slope, out), (self, slope, out),
                const aclTensor* self, const aclScalar* slope, aclTensor* out)
DEFINE_OPERATOR(Elu,
                PlanUnary(plan, self, out, kElu,
                          {RealArgument(plan, alpha, "alpha"), RealArgument(plan, scale, "scale"),
                           RealArgument(plan, input_scale, "inputScale")}),
                (self, alpha, scale, input_scale, out), const aclTensor* self,
                const aclScalar* alpha, const aclScalar* scale, const aclScalar* input_scale,
                aclTensor* out)
DEFINE_OPERATOR(Softplus,
                PlanUnary(plan, self, out, kSoftplus,
                          {RealArgument(plan, beta, "beta"),
                           RealArgument(plan, threshold, "threshold")}),
                (self, beta, threshold, out), const aclTensor* self, const aclScalar* beta,
                const aclScalar* threshold, aclTensor* out)

}  // namespace cann_emulator
