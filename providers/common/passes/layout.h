#pragma once

#include "graph/graph.h"

namespace epforge {

// In a specialised graph, makes every convolution and pool channels-last. The operations behind
// them keep that layout where their kinds allow it, so Transposes appear only at the borders of
// such a region. The graph's inputs and outputs keep their ids and layout.
void ToChannelsLast(Graph& graph);

}  // namespace epforge
