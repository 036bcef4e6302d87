// ORT writes all of a compiled model but the EPContext nodes, and loses some things on the way.
// These functions find them in the main graph and its subgraphs, before any node is claimed.
#pragma once

#include <optional>
#include <set>

#include "ort/api.h"

namespace epforge {

// The weights of `graph` that its nodes' subgraphs read. ORT leaves such a weight out of a compiled
// model, unless a node of the main graph has it as an input.
std::set<std::string> WeightsOfSubgraphs(const OrtGraph* graph);

// Why ORT would write a wrong or a broken model, whatever the provider claims, and what to try.
std::optional<std::string> FindObstacleToCompiling(const OrtGraph* graph,
                                                   const OrtSessionOptions* options);

// A subgraph's own weight that ORT has moved out of the model's message. It cannot write a model
// that has both such a weight and an EPContext node.
std::optional<std::string> FindDetachedWeight(const OrtGraph* graph);

// The values that must not be outputs of an EPContext node. ORT writes no type for a value that no
// node reads, and cannot infer that of such an output, so the model would not open. A function may
// stop reading an input when ORT spells it out, which is after the provider has compiled. ORT does
// the model's own functions beforehand, unless it `keeps_functions`.
std::set<std::string> ValuesThatMayLoseTypes(const OrtGraph* graph, bool keeps_functions);

}  // namespace epforge
