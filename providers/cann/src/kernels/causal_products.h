#pragma once

#include "kernels/launcher.h"

namespace epforge::cann {

// Computes a CausalAttention as two products and a softmax, in float32. It takes any sizes and
// any chip. Its tensors have the shapes of the bucket, so a new length needs no more memory.
void AttendByProducts(Launcher& l);

}  // namespace epforge::cann
