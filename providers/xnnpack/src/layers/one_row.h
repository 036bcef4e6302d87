// Products with one row, as in a decoder's step. They take as long as reading the weights does.
#pragma once

#include "lowering.h"

namespace epforge::xnnpack {

// For float weights that XNNPACK has packed. False if their form does not suit.
bool LowerOneRow(Lowering& lowering, const void* packed, size_t depth, size_t columns);

}  // namespace epforge::xnnpack
