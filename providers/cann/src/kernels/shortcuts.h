// Forms of a call that save kernels, and that an older CANN may refuse. Each has a plain way beside
// it, which a session takes from the first refusal on.
#pragma once

#include "kernels/launcher.h"

namespace epforge::cann {

enum class Shortcut {
  // MatMul's bias inside Addmm.
  kBias,
  // A matrix that is stored in the matrix unit's blocks.
  kBlockedMatrix,
  // Float16 operands with a float32 result.
  kFloatSums,
  // The same in Addmm, with a float32 bias.
  kFloatBias,
  // A 1x1 convolution as one over three axes.
  kPointwise,
  // A convolution's weight in float16, or in the matrix unit's format.
  kConvertedFilters,
};

// False once CANN has refused it.
inline bool Takes(Launcher& l, Shortcut shortcut) {
  const uint32_t bit = 1u << static_cast<int>(shortcut);
  if (l.chip.refused_shortcuts & bit) return false;
  l.program.on_rejection = [&chip = l.chip, bit] { chip.refused_shortcuts |= bit; };
  return true;
}

}  // namespace epforge::cann
