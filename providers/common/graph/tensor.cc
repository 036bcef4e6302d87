#include "graph/tensor.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "graph/error.h"

namespace epforge {
namespace {

constexpr int64_t kMaxElements = int64_t{1} << 56;

// A floating-point type of 16 bits.
struct Narrow {
  int fraction_bits;
  int bias;
  int infinity;

  explicit Narrow(const TypeInfo& info)
      : fraction_bits(15 - info.exponent_bits),
        bias((1 << (info.exponent_bits - 1)) - 1),
        infinity((2 * bias + 1) << fraction_bits) {}

  Number Decode(uint16_t bits) const {
    const int rest = bits & 0x7fff;
    const int exponent = std::max(rest >> fraction_bits, 1);
    const int significand = rest - ((exponent - 1) << fraction_bits);
    Number magnitude = std::ldexp(significand, exponent - bias - fraction_bits);
    if (rest >= infinity) magnitude = rest == infinity ? INFINITY : NAN;
    return bits & 0x8000 ? -magnitude : magnitude;
  }

  uint16_t Encode(Number value) const {
    if (std::isnan(value)) return infinity | 1 << (fraction_bits - 1);
    const int sign = std::signbit(value) ? 0x8000 : 0;
    const int exponent = value == 0 ? 1 - bias : std::max(std::ilogb(value), 1 - bias);
    if (exponent > bias) return sign | infinity;
    // The significand's leading bit, and any carry from rounding, add into the exponent field.
    const int significand = std::lrint(std::ldexp(std::fabs(value), fraction_bits - exponent));
    return sign | (((exponent + bias - 1) << fraction_bits) + significand);
  }
};

// C++ leaves a conversion out of range undefined, and so does ONNX: saturate.
int64_t ToInteger(Number value) {
  if (std::isnan(value)) return 0;
  return static_cast<int64_t>(std::clamp<Number>(value, INT64_MIN, INT64_MAX));
}

template <class T>
T Load(const std::vector<uint8_t>& bytes, int64_t index) {
  T element;
  std::memcpy(&element, bytes.data() + index * sizeof(T), sizeof(T));
  return element;
}

template <class T>
void Store(std::vector<uint8_t>& bytes, int64_t index, T element) {
  std::memcpy(bytes.data() + index * sizeof(T), &element, sizeof(T));
}

}  // namespace

int64_t ElementCount(const Shape& shape) { return ElementCount(shape, 0, shape.size()); }

int64_t ElementCount(const Shape& shape, size_t begin, size_t end) {
  int64_t count = 1;
  for (size_t axis = begin; axis < end; ++axis) {
    if (shape[axis] < 0) Fail("the shape ", shape, " has a negative extent");
    if (__builtin_mul_overflow(count, shape[axis], &count) || count > kMaxElements) {
      Fail("the shape ", shape, " has too many elements");
    }
  }
  return count;
}

bool IsStatic(const Shape& shape) {
  return std::all_of(shape.begin(), shape.end(), [](int64_t extent) { return extent >= 0; });
}

Shape ContiguousStrides(const Shape& shape) {
  Shape strides(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    strides[axis] = ElementCount(shape, axis + 1, shape.size());
  }
  return strides;
}

Shape Broadcast(const Shape& a, const Shape& b) {
  const size_t rank = std::max(a.size(), b.size());
  Shape result = WithRank(a, rank);
  const Shape other = WithRank(b, rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (result[axis] == 1) {
      result[axis] = other[axis];
    } else if (other[axis] != 1 && other[axis] != result[axis]) {
      Fail("the shapes ", a, " and ", b, " do not broadcast");
    }
  }
  return result;
}

Shape WithRank(Shape shape, size_t rank) {
  if (shape.size() < rank) shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

Shape Permuted(const Shape& entries, const Shape& order) {
  Shape result;
  for (int64_t axis : order) result.push_back(entries[axis]);
  return result;
}

HostTensor::HostTensor(DataType type, Shape shape, const void* data)
    : type_(&InfoOf(type)),
      shape_(std::move(shape)),
      count_(ElementCount(shape_)),
      bytes_(BytesOf(type, count_)) {
  if (data && !bytes_.empty()) std::memcpy(bytes_.data(), data, bytes_.size());
}

HostTensor HostTensor::Of(DataType type, Shape shape, const std::vector<Number>& elements) {
  HostTensor tensor(type, std::move(shape));
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.Set(i, elements.at(i));
  return tensor;
}

HostTensor HostTensor::OfInts(const Shape& elements) {
  return HostTensor(DataType::kInt64, {static_cast<int64_t>(elements.size())}, elements.data());
}

Number HostTensor::Get(int64_t index) const {
  if (index < 0 || index >= count()) Fail("an input of shape ", shape_, " has too few elements");
  const int bits = type_->bits;
  if (type_->encoding == Encoding::kFloat) {
    if (bits == 16) return Narrow(*type_).Decode(Load<uint16_t>(bytes_, index));
    return bits == 32 ? Load<float>(bytes_, index) : Load<double>(bytes_, index);
  }
  // Both processors that epforge supports are little-endian.
  uint64_t word = 0;
  std::memcpy(&word, &bytes_[index * bits / 8], (bits + 7) / 8);
  word = word >> (index * bits % 8) << (64 - bits);
  if (type_->encoding == Encoding::kSigned) return static_cast<int64_t>(word) >> (64 - bits);
  return word >> (64 - bits);
}

void HostTensor::Set(int64_t index, Number value) {
  const int bits = type_->bits;
  if (type_->encoding == Encoding::kFloat) {
    if (bits == 16) return Store(bytes_, index, Narrow(*type_).Encode(value));
    return bits == 32 ? Store<float>(bytes_, index, value) : Store<double>(bytes_, index, value);
  }
  const uint64_t word = type_->encoding == Encoding::kBool ? value != 0 : ToInteger(value);
  uint8_t& first = bytes_[index * bits / 8];
  if (bits >= 8) {
    std::memcpy(&first, &word, bits / 8);
    return;
  }
  const int shift = index * bits % 8;
  const int mask = ((1 << bits) - 1) << shift;
  first = (first & ~mask) | (word << shift & mask);
}

}  // namespace epforge
