// Operations that work element by element.

#include "ops/float_chains.h"

namespace epforge::cuda {
namespace {

void LaunchUnary(Launcher& l, Function function) {
  const Tensor x = l.In(0);
  if (kFloats.Has(x.type)) return LaunchChain(l);
  Unary unary{x.Count(), function, INT64_MIN, INT64_MAX};
  if (const auto* bounds = std::get_if<Bounds>(&l.op.attributes)) {
    if (bounds->low) unary.low = static_cast<int64_t>(*bounds->low);
    if (bounds->high) unary.high = static_cast<int64_t>(*bounds->high);
  }
  l.RunThreads("Unary", Suffix(x.type), unary.count, unary, Mapping(x.data, l.Out().data));
}

template <int N>
Walk<N> WalkInputs(Launcher& l) {
  std::vector<View> views;
  for (int i = 0; i < N; ++i) views.push_back(View::Broadcasting(l.In(i).shape, l.Out().shape));
  return WalkOf<N>(std::move(views));
}

void LaunchBinary(Launcher& l, Function function) {
  if (kFloats.Has(l.Out().type)) return LaunchChain(l);
  const Binary binary{WalkInputs<2>(l), function};
  l.RunThreads(
      "Binary", Suffix(l.In(0).type), binary.walk.count, binary,
      [a = l.In(0).data, b = l.In(1).data, y = l.Out().data](Binary& bound, const Addresses& at) {
        bound.a = at(a);
        bound.b = at(b);
        bound.y = at(y);
      });
}

void LaunchWhere(Launcher& l) {
  const Where where{WalkInputs<3>(l)};
  const Place inputs[] = {l.In(0).data, l.In(1).data, l.In(2).data};
  l.RunThreads("Where", WidthSuffix(SizeOf(l.Out().type)), where.walk.count, where,
               [inputs, y = l.Out().data](Where& bound, const Addresses& at) {
                 bound.condition = at(inputs[0]);
                 bound.a = at(inputs[1]);
                 bound.b = at(inputs[2]);
                 bound.y = at(y);
               });
}

Element ElementOf(DataType type) {
  static const std::map<DataType, Element> kElements{
      {DataType::kFloat, Element::kF32},  {DataType::kFloat16, Element::kF16},
      {DataType::kDouble, Element::kF64}, {DataType::kInt8, Element::kI8},
      {DataType::kUint8, Element::kU8},   {DataType::kInt16, Element::kI16},
      {DataType::kInt32, Element::kI32},  {DataType::kInt64, Element::kI64},
      {DataType::kBool, Element::kBool},  {DataType::kBfloat16, Element::kBF16}};
  return kElements.at(type);
}

void LaunchCast(Launcher& l) {
  const Tensor x = l.In(0);
  const Cast cast{x.Count(), ElementOf(l.Out().type)};
  l.RunThreads("Cast", Suffix(x.type), cast.count, cast, Mapping(x.data, l.Out().data));
}

void LaunchBatchNorm(Launcher& l) {
  const Tensor x = l.In(0);
  const auto [axis, epsilon] = l.op.As<Normalization>();
  const Shape shape = axis < static_cast<int64_t>(x.shape.size()) ? AroundAxis(x.shape, axis)
                                                                  : Shape{x.Count(), 1, 1};
  const BatchNorm norm{x.Count(), DivisorOf(shape[1]), DivisorOf(shape[2]), epsilon};
  const Place inputs[] = {x.data, l.In(1).data, l.In(2).data, l.In(3).data, l.In(4).data};
  const Pack pack = Pack::For(x.type, norm.count);
  l.RunThreads("BatchNorm", pack.Suffix(), norm.count / pack.lanes, norm,
               [inputs, y = l.Out().data](BatchNorm& bound, const Addresses& at) {
                 bound.x = at(inputs[0]);
                 bound.scale = at(inputs[1]);
                 bound.bias = at(inputs[2]);
                 bound.mean = at(inputs[3]);
                 bound.variance = at(inputs[4]);
                 bound.y = at(y);
               });
}

#define UNARY(kind, ...) EPFORGE_CUDA_KERNEL(kind, LaunchUnary, __VA_ARGS__)
#define BINARY(kind, ...) EPFORGE_CUDA_KERNEL(kind, LaunchBinary, __VA_ARGS__)

const KernelRegistration kRegistration{
    UNARY(Abs, kNumbers),
    UNARY(Ceil, kFloats),
    UNARY(Clip, kNumbers),
    UNARY(Cos, kFloats),
    UNARY(Elu, kFloats),
    UNARY(Erf, kFloats),
    UNARY(Exp, kFloats),
    UNARY(Floor, kFloats),
    UNARY(Gelu, kFloats),
    UNARY(GeluTanh, kFloats),
    UNARY(HardSwish, kFloats),
    UNARY(LeakyRelu, kFloats),
    UNARY(Log, kFloats),
    UNARY(Mish, kFloats),
    UNARY(Neg, kNumbers),
    UNARY(Not, DataType::kBool),
    UNARY(Reciprocal, kFloats),
    UNARY(Relu, kNumbers),
    UNARY(Round, kFloats),
    UNARY(Sigmoid, kFloats),
    UNARY(Sign, kNumbers),
    UNARY(Silu, kFloats),
    UNARY(Sin, kFloats),
    UNARY(Softplus, kFloats),
    UNARY(Sqrt, kFloats),
    UNARY(Tan, kFloats),
    UNARY(Asin, kFloats),
    UNARY(Acos, kFloats),
    UNARY(Atan, kFloats),
    UNARY(Sinh, kFloats),
    UNARY(Cosh, kFloats),
    UNARY(Asinh, kFloats),
    UNARY(Acosh, kFloats),
    UNARY(Atanh, kFloats),
    UNARY(Tanh, kFloats),
    BINARY(Add, kNumbers),
    BINARY(And, DataType::kBool),
    BINARY(Div, kNumbers),
    BINARY(Equal, kNumbers, DataType::kBool),
    BINARY(Fmod, kFloats),
    BINARY(Greater, kNumbers),
    BINARY(GreaterOrEqual, kNumbers),
    BINARY(Max, kNumbers),
    BINARY(Min, kNumbers),
    BINARY(Mul, kNumbers),
    BINARY(Or, DataType::kBool),
    BINARY(Pow, kFloats),
    BINARY(Sub, kNumbers),
    {OpKind::kBatchNorm, kFloats, LaunchBatchNorm},
    {OpKind::kChain, kFloats, LaunchChain, CheckChain},
    {OpKind::kCast, kImportedTypes, LaunchCast},
    {OpKind::kWhere, kImportedTypes, LaunchWhere},
};

}  // namespace
}  // namespace epforge::cuda
