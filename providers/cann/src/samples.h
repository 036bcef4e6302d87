// Operations with every shape known, which stand for one whose shapes may not be.
#pragma once

#include "kernel.h"

namespace epforge::cann {

// `op` in a graph of its own, with all that is known of its shapes and parameters.
Graph Alone(const Graph& graph, const Op& op);

// What a plan would hand to kernels: for the shapes of `alone` if it has them all, and otherwise
// for a small and a larger setting, since kernels choose their calls by size.
std::vector<Operation> SamplesOf(const Graph& alone);

}  // namespace epforge::cann
