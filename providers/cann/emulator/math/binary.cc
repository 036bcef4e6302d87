#include <cmath>

#include "aclnnop/aclnn_add.h"
#include "aclnnop/aclnn_div.h"
#include "aclnnop/aclnn_eq_tensor.h"
#include "aclnnop/aclnn_fmod_tensor.h"
#include "aclnnop/aclnn_ge_tensor.h"
#include "aclnnop/aclnn_gt_tensor.h"
#include "aclnnop/aclnn_logical_and.h"
#include "aclnnop/aclnn_logical_or.h"
#include "aclnnop/aclnn_maximum.h"
#include "aclnnop/aclnn_minimum.h"
#include "aclnnop/aclnn_mul.h"
#include "aclnnop/aclnn_pow.h"
#include "aclnnop/aclnn_pow_tensor_tensor.h"
#include "aclnnop/aclnn_s_where.h"
#include "aclnnop/aclnn_sub.h"
#include "core/elementwise.h"

namespace cann_emulator {
namespace {

struct Binary {
  Types types;
  double (*real)(double, double);
  int64_t (*integer)(int64_t, int64_t);
  bool is_predicate = false;
  // Where the kernel for float and float16, or for int32, differs from the others.
  double (*in_float)(double, double) = nullptr;
  int64_t (*in_int32)(int64_t, int64_t) = nullptr;
};

// The two functions of a Binary, from one expression in `a` and `b`.
#define BOTH_KINDS(expression)                             \
  [](double a, double b) -> double { return expression; }, \
      [](int64_t a, int64_t b) -> int64_t { return expression; }

int64_t IntegerPower(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  int64_t power = 1;
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1) {
    if (bits & 1) power = WrappingMultiply(power, base);
    base = WrappingMultiply(base, base);
  }
  return power;
}

// Division by zero is undefined on the device, but must not stop the host.
int64_t TruncatedQuotient(int64_t a, int64_t b) {
  if (b == 0) return -1;
  return b == -1 ? WrappingMultiply(a, -1) : a / b;
}

int64_t FlooredQuotient(int64_t a, int64_t b) {
  const int64_t quotient = TruncatedQuotient(a, b);
  return b != 0 && (a < 0) != (b < 0) && WrappingMultiply(quotient, b) != a ? quotient - 1
                                                                            : quotient;
}

constexpr Binary kAdd{kNumbers, [](double a, double b) { return a + b; }, WrappingAdd};
constexpr Binary kSub{kNumbers, [](double a, double b) { return a - b; },
                      [](int64_t a, int64_t b) { return WrappingAdd(a, WrappingMultiply(b, -1)); }};
constexpr Binary kMul{kAllTypes, [](double a, double b) { return a * b; }, WrappingMultiply};
constexpr Binary kPow{kNumbers, [](double a, double b) { return std::pow(a, b); }, IntegerPower};
constexpr Types kExtremeTypes = kAllTypes & ~(Only(ACL_UINT8) | Only(ACL_INT16));
constexpr Binary kMaximum{kExtremeTypes, Larger<double>, Larger<int64_t>};
constexpr Binary kMinimum{kExtremeTypes, Smaller<double>, Smaller<int64_t>};
constexpr Binary kEqual{kAllTypes, BOTH_KINDS(a == b), true};
constexpr Binary kAnd{kAllTypes, BOTH_KINDS(a != 0 && b != 0), true};
constexpr Binary kOr{kAllTypes, BOTH_KINDS(a != 0 || b != 0), true};

// The kernel for floats takes a rounded product from the dividend.
double RemainderInFloat(double a, double b) {
  const volatile float product = std::trunc(static_cast<float>(a / b)) * static_cast<float>(b);
  return static_cast<float>(a) - product;
}

constexpr Binary kFmod{kReals, [](double a, double b) { return std::fmod(a, b); }, nullptr, false,
                       RemainderInFloat};

// A 310P and the first 910 compare int32 by the sign of a difference, which can wrap around.
Binary GreaterOn(Chip chip) {
  Binary greater{kAllTypes, BOTH_KINDS(a > b), true};
  if (chip.IsIn(k310P | k910)) {
    greater.in_int32 = [](int64_t a, int64_t b) -> int64_t { return int32_t(b - a + 1) <= 0; };
  }
  return greater;
}

Binary GreaterOrEqualOn(Chip chip) {
  Binary at_least{kNumbers & ~Only(ACL_INT16), BOTH_KINDS(a >= b), true};
  if (chip.IsIn(k310P | k910)) {
    at_least.in_int32 = [](int64_t a, int64_t b) -> int64_t { return int32_t(b - a) <= 0; };
  }
  return at_least;
}

aclDataType Promote(aclDataType a, aclDataType b) {
  if ((Only(a) | Only(b)) == (Only(ACL_INT8) | Only(ACL_UINT8))) return ACL_INT16;
  for (aclDataType type :
       {ACL_DOUBLE, ACL_FLOAT, ACL_FLOAT16, ACL_INT64, ACL_INT32, ACL_INT16, ACL_INT8, ACL_UINT8}) {
    if (a == type || b == type) return type;
  }
  return ACL_BOOL;
}

// How many axes remain once neighbours that broadcast alike are merged.
int MergedRank(const Shape& a, const Shape& b, const Shape& shape) {
  const auto is_stretched = [](const Shape& operand, size_t from_end) {
    return from_end > operand.size() || operand[operand.size() - from_end] == 1;
  };
  int rank = 0;
  int previous = -1;
  for (size_t i = 1; i <= shape.size(); ++i) {
    if (shape[shape.size() - i] == 1) continue;
    const int pattern = is_stretched(a, i) * 2 + is_stretched(b, i);
    if (pattern != previous) ++rank;
    previous = pattern;
  }
  return rank;
}

// Two operands as the operator sees them: in one shape and one type.
struct Broadcast {
  Tensor a;
  Tensor b;
  Shape shape;
  aclDataType type;
};

Broadcast PlanOperands(Plan& plan, const aclTensor* self, const aclTensor* other, Types types) {
  const Tensor a = plan.Input(self, "self", types);
  const Tensor b = plan.Input(other, "other", types);
  const Broadcast both{a, b, BroadcastShapes(a.shape, b.shape), Promote(a.type, b.type)};
  if (both.type == ACL_DOUBLE || both.type == ACL_INT16) {
    Require(MergedRank(a.shape, b.shape, both.shape) < 6,
            "double and int16 broadcast over at most 5 merged axes");
  }
  plan.is_elementwise = true;
  return both;
}

Tensor PlanResult(Plan& plan, const aclTensor* out, aclDataType type, const Shape& shape) {
  Tensor y = plan.Output(out, "out", kAllTypes, shape);
  if (!CanCast(type, y.type)) {
    Violate(kInvalidArgument, "out has type %s, but the result is %s", TypeName(y.type),
            TypeName(type));
  }
  return y;
}

std::vector<double> ReadReals(const Tensor& operand, const Broadcast& both) {
  std::vector<double> values = Read<double>(operand.BroadcastTo(both.shape));
  if (operand.type != both.type) RoundTo(both.type, values);
  return values;
}

std::vector<double> CombineReals(const Operands& at, const Broadcast& both,
                                 double (*combine)(double, double), double scale = 1) {
  std::vector<double> a = ReadReals(at(both.a), both);
  const std::vector<double> b = ReadReals(at(both.b), both);
  for (size_t i = 0; i < a.size(); ++i) a[i] = combine(a[i], b[i] * scale);
  return a;
}

std::vector<int64_t> CombineIntegers(const Operands& at, const Broadcast& both,
                                     int64_t (*combine)(int64_t, int64_t), int64_t scale = 1) {
  std::vector<int64_t> a = Read<int64_t>(at(both.a).BroadcastTo(both.shape));
  const std::vector<int64_t> b = Read<int64_t>(at(both.b).BroadcastTo(both.shape));
  for (size_t i = 0; i < a.size(); ++i) a[i] = combine(a[i], WrappingMultiply(b[i], scale));
  return a;
}

// `alpha` is given by the operators that scale their second operand.
void PlanBinary(Plan& plan, const aclTensor* self, const aclTensor* other, aclTensor* out,
                const Binary& binary, const aclScalar* const* alpha = nullptr) {
  const Broadcast both = PlanOperands(plan, self, other, binary.types);
  const Scalar scale = alpha != nullptr ? plan.ScalarFor(*alpha, "alpha", both.type) : Scalar{};
  const Tensor y = binary.is_predicate ? plan.Output(out, "out", Only(ACL_BOOL), both.shape)
                                       : PlanResult(plan, out, both.type, both.shape);
  const auto real = binary.in_float && both.type != ACL_DOUBLE ? binary.in_float : binary.real;
  const auto integer = binary.in_int32 && both.type == ACL_INT32 ? binary.in_int32 : binary.integer;
  plan.kernel = [=](const Operands& at) {
    if (IsReal(both.type)) {
      std::vector<double> result = CombineReals(at, both, real, scale.real);
      if (y.type != both.type) RoundTo(both.type, result);
      Write(result, at(y));
    } else {
      Write(CombineIntegers(at, both, integer, scale.integer), at(y));
    }
  };
}

enum Rounding { kNone = 0, kTruncate = 1, kFloor = 2 };

void PlanDivision(Plan& plan, const aclTensor* self, const aclTensor* other, int mode,
                  aclTensor* out) {
  Require(mode >= kNone && mode <= kFloor, "mode is not 0 to 2");
  Broadcast both = PlanOperands(plan, self, other, kNumbers);
  const aclDataType result_type = mode == kNone && !IsReal(both.type) ? ACL_FLOAT : both.type;
  const Tensor y = PlanResult(plan, out, result_type, both.shape);
  const bool keeps_integers = (mode == kFloor && both.type != ACL_INT32) ||
                              (mode == kTruncate && plan.chip.IsIn(kA2AndA3) &&
                               both.a.type == ACL_INT32 && both.b.type == ACL_INT32);
  if (!IsReal(both.type) && !keeps_integers) both.type = ACL_FLOAT;
  plan.kernel = [=](const Operands& at) {
    if (!IsReal(both.type)) {
      Write(CombineIntegers(at, both, mode == kFloor ? FlooredQuotient : TruncatedQuotient), at(y));
      return;
    }
    std::vector<double> result = CombineReals(at, both, [](double a, double b) { return a / b; });
    RoundTo(both.type, result);
    if (mode != kNone) {
      for (double& value : result) value = mode == kFloor ? std::floor(value) : std::trunc(value);
    }
    Write(result, at(y));
  };
}

void PlanScalarPower(Plan& plan, const aclTensor* self, const aclScalar* handle,
                     const aclTensor* out) {
  const Tensor x = plan.Input(self, "self", kNumbers);
  const Scalar exponent = plan.ScalarFor(handle, "exponent", x.type);
  Require(IsReal(x.type) || exponent.integer >= 0, "integers take no negative exponent");
  const Tensor y = plan.OutputLike(out, x, x.shape);
  plan.is_elementwise = true;
  plan.kernel = [=](const Operands& at) {
    if (IsReal(x.type)) {
      std::vector<double> values = Read<double>(at(x));
      for (double& value : values) value = std::pow(value, exponent.real);
      Write(values, at(y));
    } else {
      std::vector<int64_t> values = Read<int64_t>(at(x));
      for (int64_t& value : values) value = IntegerPower(value, exponent.integer);
      Write(values, at(y));
    }
  };
}

void PlanScalarProduct(Plan& plan, const aclTensor* self, const aclScalar* handle, aclTensor* out) {
  PlanUnary(plan, self, out, {kFloats, REAL_MAP(p[0] * x)},
            {plan.ScalarFor(handle, "other", ACL_FLOAT).real});
}

template <typename T>
void Select(const Tensor& condition, const Tensor& a, const Tensor& b, const Tensor& y) {
  const std::vector<int64_t> flags = Read<int64_t>(condition.BroadcastTo(y.shape));
  std::vector<T> chosen = Read<T>(a.BroadcastTo(y.shape));
  const std::vector<T> others = Read<T>(b.BroadcastTo(y.shape));
  for (size_t i = 0; i < chosen.size(); ++i) {
    if (flags[i] == 0) chosen[i] = others[i];
  }
  Write(chosen, y);
}

void PlanWhere(Plan& plan, const aclTensor* condition, const aclTensor* self,
               const aclTensor* other, aclTensor* out) {
  const Tensor flags = plan.Input(condition, "condition", Only(ACL_BOOL) | Only(ACL_UINT8));
  const Broadcast both = PlanOperands(plan, self, other, plan.AndBfloat16(kAllTypes));
  const bool has_bfloat16 = both.a.type == ACL_BF16 || both.b.type == ACL_BF16;
  Require(!has_bfloat16 || both.a.type == both.b.type, "bfloat16 is not promoted");
  const Tensor y = plan.Output(out, "out", Only(has_bfloat16 ? ACL_BF16 : both.type),
                               BroadcastShapes(flags.shape, both.shape));
  auto* select = IsReal(y.type) ? Select<double> : Select<int64_t>;
  if (y.type == ACL_INT32 && plan.chip.IsIn(k310P | k910)) select = Select<float>;
  plan.kernel = [=](const Operands& at) { select(at(flags), at(both.a), at(both.b), at(y)); };
}

}  // namespace

#define DEFINE_BINARY(Name, binary)                                                     \
  DEFINE_OPERATOR(Name, PlanBinary(plan, self, other, out, binary), (self, other, out), \
                  const aclTensor* self, const aclTensor* other, aclTensor* out)

DEFINE_BINARY(Mul, kMul)
DEFINE_BINARY(PowTensorTensor, kPow)
DEFINE_BINARY(FmodTensor, kFmod)
DEFINE_BINARY(Maximum, kMaximum)
DEFINE_BINARY(Minimum, kMinimum)
DEFINE_BINARY(EqTensor, kEqual)
DEFINE_BINARY(GtTensor, GreaterOn(plan.chip))
DEFINE_BINARY(GeTensor, GreaterOrEqualOn(plan.chip))
DEFINE_BINARY(LogicalAnd, kAnd)
DEFINE_BINARY(LogicalOr, kOr)

DEFINE_OPERATOR(Add, PlanBinary(plan, self, other, out, kAdd, &alpha), (self, other, alpha, out),
                const aclTensor* self, const aclTensor* other, const aclScalar* alpha,
                aclTensor* out)
DEFINE_OPERATOR(Sub, PlanBinary(plan, self, other, out, kSub, &alpha), (self, other, alpha, out),
                const aclTensor* self, const aclTensor* other, const aclScalar* alpha,
                aclTensor* out)
DEFINE_OPERATOR(Div, PlanDivision(plan, self, other, kNone, out), (self, other, out),
                const aclTensor* self, const aclTensor* other, aclTensor* out)
DEFINE_OPERATOR(DivMod, PlanDivision(plan, self, other, mode, out), (self, other, mode, out),
                const aclTensor* self, const aclTensor* other, int mode, aclTensor* out)
DEFINE_OPERATOR(Muls, PlanScalarProduct(plan, self, other, out), (self, other, out),
                const aclTensor* self, const aclScalar* other, aclTensor* out)
DEFINE_OPERATOR(PowTensorScalar, PlanScalarPower(plan, self, exponent, out), (self, exponent, out),
                const aclTensor* self, const aclScalar* exponent, const aclTensor* out)
DEFINE_OPERATOR(SWhere, PlanWhere(plan, condition, self, other, out), (condition, self, other, out),
                const aclTensor* condition, const aclTensor* self, const aclTensor* other,
                aclTensor* out)

}  // namespace cann_emulator
