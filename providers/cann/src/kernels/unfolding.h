// Convolutions as matrix products of the weights and the windows. These have no limit on any
// extent, and are as exact as the session's products.
#pragma once

#include "kernels/launcher.h"

namespace epforge::cann {

void ConvByProducts(Launcher& l);
void ConvTransposeByProducts(Launcher& l);

}  // namespace epforge::cann
