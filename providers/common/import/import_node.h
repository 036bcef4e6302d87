// What the rest of the core sees of the importers.
#pragma once

#include "import/node.h"

namespace epforge {

// Appends the node's operations to `graph`. After a `Refusal`, some of them may have been appended.
void ImportNode(const Node& node, Graph& graph);

struct ImportedOperator {
  std::string_view op_type;
  OpKind kind;
  // All that it may end up as.
  KindSet kinds;
  Shape opsets;
  // Those that a reduced build allows its main operand.
  TypeSet types;
};

std::vector<ImportedOperator> ImportedOperators();
bool IsReducedBuild();

}  // namespace epforge
