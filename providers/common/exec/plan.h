#pragma once

#include "exec/session.h"
#include "exec/variation.h"

namespace epforge {

// `graph` is in its final form, and `weights` has the addresses of the partition's constants.
// `session` outlives the plan.
std::unique_ptr<VariablePlan> CreatePlan(Session& session, const std::vector<void*>& weights,
                                         Graph graph, Variability variability);

}  // namespace epforge
