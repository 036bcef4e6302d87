// Cast. Where CANN's own conversion is inexact or runs on the device's slow CPU cores, this takes
// another way.

#include "kernels/registry.h"

namespace epforge::cann {
namespace {

void Convert(Launcher& l, const Tensor& from, const Tensor& to) {
  l.Call(ACLNN(Cast), from, AclType(to.type), to);
}

void ConvertThrough(Launcher& l, const Tensor& from, DataType between, const Tensor& to) {
  const Tensor middle = l.Temporary(between, from.shape);
  Convert(l, from, middle);
  Convert(l, middle, to);
}

// CANN narrows some integers by way of float16. ONNX keeps the low bytes, which come first.
void KeepLowBytes(Launcher& l, const Tensor& from, const Tensor& to) {
  const int64_t step = SizeOf(from.type) / SizeOf(to.type);
  const Tensor parts{from.data, to.type, {to.shape[0] * step}};
  Copy(l, parts.Through({to.shape, {step}}), to);
}

// Converts the two halves of each number. Within int32's range the high one then adds nothing, and
// beyond it the sum is rounded once more.
void Int64ToFloat(Launcher& l, const Tensor& from, const Tensor& to) {
  const int64_t count = to.shape[0];
  const Tensor pairs{from.data, DataType::kInt32, {count, 2}};
  const Tensor halves = Packed(l, pairs.Turned(), DataType::kFloat);
  const Tensor low = halves.Through({{count}, {1}});
  const Tensor high = halves.Through({{count}, {1}, count});
  // A low half that reads as negative is 2^32 too small.
  const Tensor carried = l.Floats({count});
  l.Call(ACLNN(Clamp), low, Real(-1), Real(0), carried);
  l.Call(ACLNN(Sub), high, carried, Real(1), carried);
  l.Call(ACLNN(Add), low, carried, Real(0x1p32), to);
}

// Cuts each number into three floats that int32 holds: a multiple of 2^32, and the rest in two.
void FloatToInt64(Launcher& l, const Tensor& from, const Tensor& to) {
  const int64_t count = to.shape[0];
  const int64_t stride = kMemoryRules.Footprint(BytesOf(from.type, count)) / sizeof(float);
  const auto part = [&](const Tensor& parts, int64_t index) {
    return Tensor{parts.data + index * BytesOf(parts.type, stride), parts.type, {count}};
  };
  const Tensor cut = l.Floats({3 * stride});
  const Tensor high = part(cut, 0);
  const Tensor middle = part(cut, 1);
  const Tensor low = part(cut, 2);
  l.Call(ACLNN(Muls), from, Real(0x1p-32), high);
  l.Call(ACLNN(Round), high, high);
  l.Call(ACLNN(Sub), from, high, Real(0x1p32), middle);
  l.Call(ACLNN(Clamp), middle, Real(-0x1p30), Real(0x1p30), low);
  l.Call(ACLNN(Sub), middle, low, Real(1), middle);
  const Tensor whole = l.Temporary(to.type, cut.shape);
  ConvertThrough(l, cut, DataType::kInt32, whole);
  l.Call(ACLNN(Add), part(whole, 2), part(whole, 1), Scalar{to.type, 1}, to);
  l.Call(ACLNN(Add), to, part(whole, 0), Scalar{to.type, 0x1p32}, to);
}

void LaunchCast(Launcher& l) {
  const Tensor from = l.In(0).Flat();
  const Tensor to = l.Out().Flat();
  if (kIntegers.Has(from.type) && kIntegers.Has(to.type) && SizeOf(to.type) <= SizeOf(from.type)) {
    return KeepLowBytes(l, from, to);
  }
  if (l.chip.limits().has_int64_kernels) return Convert(l, from, to);
  const auto is = [&](TypeSet source, TypeSet target) {
    return source.Has(from.type) && target.Has(to.type);
  };
  if (is(DataType::kInt64, DataType::kFloat)) return Int64ToFloat(l, from, to);
  if (is(DataType::kFloat, DataType::kInt64)) return FloatToInt64(l, from, to);
  if (is({DataType::kFloat16, DataType::kInt8}, DataType::kInt64) || is(DataType::kFloat, kBytes) ||
      is(DataType::kUint8, DataType::kBool)) {
    return ConvertThrough(l, from, DataType::kInt32, to);
  }
  Convert(l, from, to);
}

void CheckCast(const Graph& graph, const Op& op, const Chip&) {
  const TypeSet both{graph.TypeOf(op.inputs[0]), graph.TypeOf(op.output)};
  if (both.Has(DataType::kBfloat16) && !both.Has(DataType::kFloat)) {
    Refuse(Cause::kType, "bfloat16 is converted only to float and from it");
  }
}

const KernelRegistration kRegistration{
    {OpKind::kCast,
     kImportedTypes,
     {"Cast", "Add", "Clamp", "Muls", "Round", "Sub"},
     LaunchCast,
     CheckCast},
};

}  // namespace
}  // namespace epforge::cann
