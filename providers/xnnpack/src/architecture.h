#pragma once

#include <string>

namespace epforge::xnnpack {

// All that decides the form of packed weights on this processor. The microkernels are installed.
std::string Architecture();

}  // namespace epforge::xnnpack
