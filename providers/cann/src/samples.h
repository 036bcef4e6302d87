// Operations with every shape known, which stand for one whose shapes may not be.
#pragma once

#include "kernel.h"

namespace epforge::cann {

bool Multiplies(const Op& op);
// A float32 Gemm with a square weight, a factor and a bias.
Operation ProductOf(int64_t rows, int64_t side);

// `op` in a graph of its own, with what is known of its shapes and parameters. Operations that have
// the same one have the same samples.
Graph Question(const Graph& graph, const Op& op);

// What a plan would hand to kernels, with typical extents for those that are not known. A product
// then gets a second sample of one row, for which kernels choose other calls.
std::vector<Operation> SamplesOf(const Graph& question);

}  // namespace epforge::cann
