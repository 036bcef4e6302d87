// Elementwise arithmetic on floats: a Chain, or a single operation as a chain of one link.
#pragma once

#include "ops/launcher.h"

namespace epforge::cuda {

void CheckChain(const Graph& graph, const Op& op);
void LaunchChain(Launcher& l);

}  // namespace epforge::cuda
