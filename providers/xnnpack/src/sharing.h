// What lets several readers of one weight share its packed form.
#pragma once

#include "graph/graph.h"

namespace epforge::xnnpack {

// XNNPACK packs a bias with its weights, so readers with different biases would each need a copy.
// In a graph that is being loaded, this gives such a bias an Add of its own.
void AddBiasesApart(Graph& graph);

// `Packing::form` for a layer.
std::string PackedFormOf(const Graph& graph, const Op& layer);
// The same without the bias's content.
std::string FormOfLayer(const Graph& graph, const Op& op);

}  // namespace epforge::xnnpack
