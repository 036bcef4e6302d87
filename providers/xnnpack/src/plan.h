#pragma once

#include <unordered_map>

#include "layers/layer.h"
#include "placement.h"
#include "session.h"

namespace epforge::xnnpack {

// The layer that each placeholder for weights stands for.
using Layers = std::unordered_map<ValueId, const Layer*>;
// Null for an operation that is no layer.
const Layer* LayerOf(const Layers& layers, const Op& op);

// `graph` is in its final form. The other arguments outlive the plan.
std::unique_ptr<Plan> CreatePlan(Session& session, Graph graph, const Layers& layers,
                                 const Constants& constants);

}  // namespace epforge::xnnpack
