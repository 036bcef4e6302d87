#pragma once

#include "lowering.h"

namespace epforge::xnnpack {

// A product of float rows, each quantised by itself, and the int8 weights that XNNPACK has packed.
void LowerDynamicProduct(Lowering& lowering, const void* packed, size_t depth, size_t columns);

}  // namespace epforge::xnnpack
