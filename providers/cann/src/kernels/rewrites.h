// The core's passes that leave CANN fewer calls.
#pragma once

#include "kernel.h"
#include "passes/folding.h"
#include "passes/projections.h"

namespace epforge::cann {

// At load: a MatMul takes its bias, and attention's three projections become one.
inline void JoinProducts(Graph& graph, const Kernels& kernels) {
  const auto can_run = [&](const Graph& whole, const Op& op) {
    try {
      kernels.Check(whole, op);
      return true;
    } catch (const Refusal&) {
      return false;
    }
  };
  Fold(graph,
       [&](const Graph& whole, const Op& op) { return !op.quantized && can_run(whole, op); });
  JoinProjections(graph, can_run);
}

}  // namespace epforge::cann
