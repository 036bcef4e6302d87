// What the kernels that pack weights at load share.
#pragma once

#include "kernels/launcher.h"

namespace epforge::cann {

// Float16's normal numbers lie between these powers of two.
inline constexpr int kLowestExponent = -14;
inline constexpr int kHighestExponent = 16;
// What rounding to float16 leaves over is this much smaller than what it keeps.
inline constexpr float kLowHalfScale = 0x1p-11f;

// The matrix unit works in squares of this side.
inline constexpr int64_t kCubeSide = 16;
inline int64_t CubesFor(int64_t extent) { return (extent + kCubeSide - 1) / kCubeSide; }

// The even exponent of a scale that divides `bound` to a little below 2^highest, which is even too.
int ExponentFor(double bound, int highest);

Tensor KeepFloats(const Kernels::Keep& keep, const std::vector<float>& values, Shape shape);
Tensor KeepHalves(const Kernels::Keep& keep, const std::vector<uint16_t>& values, Shape shape);
// Rounds them first.
Tensor KeepAsHalves(const Kernels::Keep& keep, const float* values, Shape shape);

// Gives the handle by which `PackedAs` finds it, for as long as the session lasts.
template <class Form>
int64_t Remember(Chip& chip, Form form) {
  chip.packed_forms.push_back(std::make_shared<const Form>(std::move(form)));
  return chip.packed_forms.size();
}

// Null if nothing was packed for the operation.
template <class Form>
const Form* PackedAs(const Launcher& l) {
  const int64_t handle = l.op.packed.handle;
  return handle ? static_cast<const Form*>(l.chip.packed_forms[handle - 1].get()) : nullptr;
}

}  // namespace epforge::cann
