// A graph as text, a value or an operation a line:
//
//   input %x: float[2, ?]
//   constant %axes: int64[1] = {-1}
//   %y: float = ReduceSum(%x; %axes) Reduction{drops_axes first_axis=0} "ReduceSum node 'sum'"
//   output %y
//
// A type without brackets has an unknown rank. The parameters follow the semicolon, with `_` for
// one that is omitted. A field that is false or empty is left out.
#pragma once

#include "graph/graph.h"

namespace epforge {

// By id. A value without a name is known by its id.
using ValueNames = std::vector<std::string>;

// It has all that `Parse` needs to make the same graph, but for the contents of large weights.
std::string Print(const Graph& graph, const ValueNames& names = {});

// Equal attributes, and no others, have equal texts.
std::string Print(const Attributes& attributes);

// Fails with the line's number. It is in the target epforge_core_parser, which providers lack.
Graph Parse(std::string_view text, ValueNames& names);

}  // namespace epforge
