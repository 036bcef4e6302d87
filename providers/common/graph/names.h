// From a name to what it stands for, for all that reads a graph.
#pragma once

#include <string_view>

#include "graph/op.h"

namespace epforge {

std::optional<OpKind> KindNamed(std::string_view name);
// With their defaults. The name is that of graph/fields.h.
std::optional<Attributes> AttributesNamed(std::string_view name);

}  // namespace epforge
