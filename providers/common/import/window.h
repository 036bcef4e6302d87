// The attributes of convolutions and pools, which their quantised forms share.
#pragma once

#include "import/builder.h"

namespace epforge {

// `weight` is the number of that input.
Window ReadConvolution(const Builder& b, size_t weight);
Window ReadPool(const Node& node);

}  // namespace epforge
