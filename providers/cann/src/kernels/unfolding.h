// Convolutions as matrix products of the weights and the windows. These have no limit on any
// extent, and are as exact as the session's products.
#pragma once

#include "kernels/packed_matrix.h"

namespace epforge::cann {

// `packed` is null, or the weight of a single group.
void ConvByProducts(Launcher& l, const PackedMatrix* packed);
void ConvTransposeByProducts(Launcher& l);

}  // namespace epforge::cann
