#pragma once

#include "stream.h"

namespace epforge::cuda {

// It begins with the fixed rules, or with what tuning has chosen for such an operation before.
std::unique_ptr<PreparedKernel> PrepareKernel(const Operation& operation, CudaStream& stream);

}  // namespace epforge::cuda
