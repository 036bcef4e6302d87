#pragma once

#include "ops/cublas_calls.h"

namespace epforge::cuda {

// By cuBLASLt or by our own kernel, as the launcher's candidate says, with the operation's
// epilogue. A product has an addend or a bias, and never both. Its result is contiguous.
void RunProduct(Launcher& l, const Product& product, Place bias);

// For products of integers and of quantised weights, for which tuning has no trial data.
Candidates ListUntunedProducts(const Launcher& l);

}  // namespace epforge::cuda
