#include "kernels/packing.h"

#include <algorithm>
#include <cmath>

#include "graph/half.h"

namespace epforge::cann {
namespace {

Tensor Keep(const Kernels::Keep& keep, const void* content, DataType type, Shape shape) {
  const void* copy = keep(content, BytesOf(type, ElementCount(shape)));
  return {{Place::kFixed, reinterpret_cast<int64_t>(copy)}, type, std::move(shape)};
}

}  // namespace

int ExponentFor(double bound, int highest) {
  int exponent = 0;
  // The margin is there because float16 ends at 65,504.
  std::frexp(bound * 1.001, &exponent);
  return exponent + (exponent & 1) - highest;
}

Tensor KeepFloats(const Kernels::Keep& keep, const std::vector<float>& values, Shape shape) {
  return Keep(keep, values.data(), DataType::kFloat, std::move(shape));
}

Tensor KeepHalves(const Kernels::Keep& keep, const std::vector<uint16_t>& values, Shape shape) {
  return Keep(keep, values.data(), DataType::kFloat16, std::move(shape));
}

Tensor KeepAsHalves(const Kernels::Keep& keep, const float* values, Shape shape) {
  std::vector<uint16_t> halves(ElementCount(shape));
  std::transform(values, values + halves.size(), halves.begin(), ToFloat16);
  return KeepHalves(keep, halves, std::move(shape));
}

}  // namespace epforge::cann
