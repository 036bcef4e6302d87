// A graph as bytes. Kinds, attributes and the fields of values and operations go by their names, so
// a release may add to them and still read what earlier ones wrote. A field that is absent keeps
// its default. tests/compiled/test_frozen_names.py lists the names that must stay.
#pragma once

#include "compiled/coding.h"
#include "graph/graph.h"

namespace epforge {

// It has the contents that the host keeps, and no `Value::initializer`.
void Encode(const Graph& graph, Encoder& encoder);

// Each id in the result is that of a value. `CheckSoundness` does the rest.
Graph DecodeGraph(Decoder& decoder);

}  // namespace epforge
