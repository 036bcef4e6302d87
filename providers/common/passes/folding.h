// The fusions that decide how weights are stored. They are made while a partition is loaded, when
// its constants are at hand and its shapes are not.
#pragma once

#include "passes/epilogue.h"

namespace epforge {

// It offers the backend:
//  - MatMul with the Add of its bias;
//  - an operation that has weights, with the Dequantize of its constants;
//  - any operation between Dequantize and Quantize, with a Relu or Clip behind it;
//  - the spelled-out MatMul whose input is quantised in each run.
void Fold(Graph& graph, const FusionTest& accepts);

}  // namespace epforge
