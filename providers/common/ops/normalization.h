#pragma once

#include "ops/emitter.h"

namespace epforge {

// Spells out `x` over the root of its mean square, times `scale`. The result is left in float.
ValueId ByRootMeanSquare(Emitter& e, ValueId x, ValueId scale, Normalization form);

}  // namespace epforge
