#include "core/tensor.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

namespace cann_emulator {
namespace {

struct TypeFacts {
  aclDataType type;
  const char* name;
  size_t size;
};

constexpr TypeFacts kTypeFacts[] = {
    {ACL_FLOAT, "float", 4},   {ACL_FLOAT16, "float16", 2}, {ACL_DOUBLE, "double", 8},
    {ACL_BF16, "bfloat16", 2}, {ACL_INT8, "int8", 1},       {ACL_UINT8, "uint8", 1},
    {ACL_INT16, "int16", 2},   {ACL_UINT16, "uint16", 2},   {ACL_INT32, "int32", 4},
    {ACL_UINT32, "uint32", 4}, {ACL_INT64, "int64", 8},     {ACL_UINT64, "uint64", 8},
    {ACL_BOOL, "bool", 1},     {ACL_INT4, "int4", 0},
};

TypeFacts FactsOf(aclDataType type) {
  for (const TypeFacts& facts : kTypeFacts) {
    if (facts.type == type) return facts;
  }
  return {type, "undefined", 0};
}

enum class Half : uint16_t {};
enum class Brain : uint16_t {};
// Not bool, which may not hold the poison.
enum class Flag : uint8_t {};

template <typename To, typename From>
To BitCast(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

float FromHalf(Half half) {
  const auto bits = static_cast<uint32_t>(half);
  const uint32_t magnitude = bits & 0x7FFF;
  float value = BitCast<float>(magnitude << 13 | 0x7F800000);  // Infinity or NaN.
  if (magnitude < 0x0400) {
    value = static_cast<float>(magnitude) * 0x1p-24f;
  } else if (magnitude < 0x7C00) {
    value = BitCast<float>((magnitude << 13) + 0x38000000);
  }
  return BitCast<float>(BitCast<uint32_t>(value) | (bits & 0x8000) << 16);
}

// Rounds to the nearest, and ties to even.
Half ToHalf(float value) {
  const uint32_t sign = BitCast<uint32_t>(value) >> 16 & 0x8000;
  const float magnitude = std::fabs(value);
  uint32_t bits = std::isnan(value) ? 0x7E00 : 0x7C00;
  if (magnitude < 0x1p-14f) {
    // Floats near 0.5 are as far apart as subnormal halves, so the addition does the rounding.
    bits = BitCast<uint32_t>(magnitude + 0.5f) - BitCast<uint32_t>(0.5f);
  } else if (magnitude < 65520.0f) {
    const uint32_t wide = BitCast<uint32_t>(magnitude) - 0x38000000;
    bits = (wide + 0xFFF + (wide >> 13 & 1)) >> 13;
  }
  return static_cast<Half>(sign | bits);
}

Brain ToBrain(float value) {
  const auto bits = BitCast<uint32_t>(value);
  const uint32_t rounded = bits + 0x7FFF + ((bits & 0x10000) != 0);
  return static_cast<Brain>(std::isnan(value) ? 0x7FC0 : rounded >> 16);
}

int64_t Truncate(double value) {
  if (std::isnan(value)) return 0;
  if (std::fabs(value) >= 0x1p63) return value < 0 ? INT64_MIN : INT64_MAX;
  return static_cast<int64_t>(value);
}

template <typename To, typename From>
To Convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<From, Half>) {
    return Convert<To>(FromHalf(value));
  } else if constexpr (std::is_same_v<From, Brain>) {
    return Convert<To>(BitCast<float>(static_cast<uint32_t>(value) << 16));
  } else if constexpr (std::is_same_v<From, Flag>) {
    return Convert<To>(value == Flag{} ? 0 : 1);
  } else if constexpr (std::is_same_v<To, Half>) {
    return ToHalf(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Brain>) {
    return ToBrain(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Flag>) {
    return static_cast<Flag>(value != 0);
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return static_cast<To>(Truncate(value));
  } else {
    return static_cast<To>(value);
  }
}

struct Axis {
  int64_t length;
  int64_t from_stride;
  int64_t to_stride;
};

using RowCopier = void (*)(const std::byte*, std::byte*, Axis);

template <typename To, typename From>
void CopyRow(const std::byte* from, std::byte* to, Axis row) {
  const auto* source = reinterpret_cast<const From*>(from);
  auto* target = reinterpret_cast<To*>(to);
  for (int64_t i = 0; i < row.length; ++i) {
    target[i * row.to_stride] = Convert<To>(source[i * row.from_stride]);
  }
}

template <typename Visitor>
RowCopier VisitType(aclDataType type, Visitor visit) {
  switch (type) {
    case ACL_FLOAT:
      return visit(float{});
    case ACL_FLOAT16:
      return visit(Half{});
    case ACL_BF16:
      return visit(Brain{});
    case ACL_DOUBLE:
      return visit(double{});
    case ACL_INT8:
      return visit(int8_t{});
    case ACL_UINT8:
      return visit(uint8_t{});
    case ACL_INT16:
      return visit(int16_t{});
    case ACL_INT32:
      return visit(int32_t{});
    case ACL_INT64:
      return visit(int64_t{});
    default:  // Planning admits no other type.
      return visit(Flag{});
  }
}

RowCopier FindCopier(aclDataType from, aclDataType to) {
  return VisitType(from, [to](auto source) {
    using From = decltype(source);
    return VisitType(to, [](auto target) -> RowCopier { return CopyRow<decltype(target), From>; });
  });
}

// Joins neighbouring axes where it can, so that dense tensors become a single row.
std::vector<Axis> MergeAxes(const Tensor& from, const Tensor& to) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < to.shape.size(); ++i) {
    Axis axis{to.shape[i], from.strides[i], to.strides[i]};
    if (axis.length == 1) continue;
    if (!axes.empty() && axes.back().from_stride == axis.from_stride * axis.length &&
        axes.back().to_stride == axis.to_stride * axis.length) {
      axis.length *= axes.back().length;
      axes.pop_back();
    }
    axes.push_back(axis);
  }
  if (axes.empty()) axes.push_back({1, 1, 1});
  return axes;
}

template <typename T>
Tensor Over(const std::vector<T>& values, const Shape& shape) {
  const aclDataType type = std::is_same_v<T, float>    ? ACL_FLOAT
                           : std::is_same_v<T, double> ? ACL_DOUBLE
                                                       : ACL_INT64;
  return DenseTensor(const_cast<T*>(values.data()), type, shape);
}

}  // namespace

size_t ElementSize(aclDataType type) { return FactsOf(type).size; }

const char* TypeName(aclDataType type) { return FactsOf(type).name; }

int64_t Product(const Shape& shape, size_t begin, size_t end) {
  int64_t product = 1;
  for (size_t i = begin; i < std::min(end, shape.size()); ++i) product *= shape[i];
  return product;
}

Shape DenseStrides(const Shape& shape) {
  Shape strides(shape.size());
  for (size_t i = 0; i < shape.size(); ++i) strides[i] = Product(shape, i + 1);
  return strides;
}

std::string Show(const Shape& shape) {
  std::string text;
  for (int64_t length : shape) text += (text.empty() ? "" : ", ") + std::to_string(length);
  return '[' + text + ']';
}

int64_t Tensor::Span() const {
  if (size() == 0) return 0;
  int64_t span = 1;
  for (size_t i = 0; i < shape.size(); ++i) span += (shape[i] - 1) * strides[i];
  return span;
}

bool Tensor::IsDense() const {
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] > 1 && strides[i] != Product(shape, i + 1)) return size() == 0;
  }
  return true;
}

Tensor Tensor::BroadcastTo(const Shape& target) const {
  Tensor result = *this;
  result.shape = target;
  result.strides.assign(target.size(), 0);
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != 1) result.strides[target.size() - shape.size() + i] = strides[i];
  }
  return result;
}

Tensor Tensor::Permuted(const Shape& axes) const {
  Tensor result = *this;
  for (size_t i = 0; i < axes.size(); ++i) {
    result.shape[i] = shape[axes[i]];
    result.strides[i] = strides[axes[i]];
  }
  return result;
}

Tensor Tensor::Slice(size_t axis, int64_t begin, int64_t length) const {
  Tensor result = *this;
  result.shape[axis] = length;
  if (result.size() != 0) result.data += begin * strides[axis] * ElementSize(type);
  return result;
}

Tensor DenseTensor(void* data, aclDataType type, const Shape& shape) {
  return {type, ACL_FORMAT_ND, shape, DenseStrides(shape), static_cast<std::byte*>(data)};
}

void Copy(const Tensor& from, const Tensor& to) {
  if (to.size() == 0) return;
  std::vector<Axis> outer = MergeAxes(from, to);
  const Axis row = outer.back();
  outer.pop_back();
  const RowCopier copy_row = FindCopier(from.type, to.type);
  // Signed, as the strides of a flip are negative.
  const auto from_size = static_cast<int64_t>(ElementSize(from.type));
  const auto to_size = static_cast<int64_t>(ElementSize(to.type));
  const bool is_plain = from.type == to.type && row.from_stride == 1 && row.to_stride == 1;

  for (int64_t index = 0, rows = to.size() / row.length; index < rows; ++index) {
    const std::byte* source = from.data;
    std::byte* target = to.data;
    int64_t rest = index;
    for (auto axis = outer.rbegin(); axis != outer.rend(); rest /= axis->length, ++axis) {
      source += rest % axis->length * axis->from_stride * from_size;
      target += rest % axis->length * axis->to_stride * to_size;
    }
    if (is_plain) {
      std::memmove(target, source, row.length * to_size);
    } else {
      copy_row(source, target, row);
    }
  }
}

template <typename T>
std::vector<T> Read(const Tensor& tensor) {
  std::vector<T> values(tensor.size());
  Copy(tensor, Over(values, tensor.shape));
  return values;
}

template <typename T>
void Write(const std::vector<T>& values, const Tensor& tensor) {
  Copy(Over(values, tensor.shape), tensor);
}

template <typename T>
void RoundTo(aclDataType type, std::vector<T>& values) {
  const Shape shape{static_cast<int64_t>(values.size())};
  std::vector<std::byte> bytes(values.size() * ElementSize(type));
  const Tensor stored = DenseTensor(bytes.data(), type, shape);
  Write(values, stored);
  Copy(stored, Over(values, shape));
}

template std::vector<float> Read(const Tensor&);
template std::vector<double> Read(const Tensor&);
template std::vector<int64_t> Read(const Tensor&);
template void Write(const std::vector<float>&, const Tensor&);
template void Write(const std::vector<double>&, const Tensor&);
template void Write(const std::vector<int64_t>&, const Tensor&);
template void RoundTo(aclDataType, std::vector<float>&);
template void RoundTo(aclDataType, std::vector<double>&);
template void RoundTo(aclDataType, std::vector<int64_t>&);

}  // namespace cann_emulator
