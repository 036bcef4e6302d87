#include "math/conversion.h"

#include <algorithm>
#include <cmath>

namespace cann_emulator {
namespace {

// The kernel wraps the number into a byte's range with float16's arithmetic.
void WrapAsFloat16(const Tensor& from, const Tensor& to) {
  const double shift = to.type == ACL_INT8 ? 128 : 0;
  std::vector<double> values = Read<double>(from);
  RoundTo(ACL_FLOAT16, values);
  for (double& value : values) value += shift;
  RoundTo(ACL_FLOAT16, values);
  for (double& value : values) value -= 256 * std::floor(value / 256) + shift;
  Write(values, to);
}

void ConvertWithinInt32(const Tensor& from, const Tensor& to) {
  std::vector<int64_t> values = Read<int64_t>(from);
  for (int64_t& value : values) value = std::clamp<int64_t>(value, INT32_MIN, INT32_MAX);
  Write(values, to);
}

}  // namespace

void Convert(Chip chip, const Tensor& from, const Tensor& to) {
  const auto is = [&](aclDataType source, aclDataType target) {
    return from.type == source && to.type == target;
  };
  if (is(ACL_INT32, ACL_INT8) ||
      (chip.IsIn(k310B | k910) && (is(ACL_INT32, ACL_UINT8) || is(ACL_INT64, ACL_UINT8)))) {
    return WrapAsFloat16(from, to);
  }
  if (chip.IsIn(k310P | k910) && (is(ACL_FLOAT, ACL_INT64) || is(ACL_INT64, ACL_FLOAT))) {
    return ConvertWithinInt32(from, to);
  }
  Copy(from, to);
}

}  // namespace cann_emulator
