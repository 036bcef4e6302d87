// Shape arithmetic: the operations that are evaluated once for each plan, on the host.
#pragma once

#include "backend.h"

namespace epforge {

// Follows which values derive from shapes alone. It is shown each operation in order.
class ShapeArithmetic {
 public:
  bool Includes(const Graph& graph, const Op& op);

 private:
  std::vector<bool> derived_;
};

// Sets `on_host` in a partition. Says for each input whether plans depend on its content.
std::vector<bool> PlaceOnHost(Graph& graph, const Backend& backend);

}  // namespace epforge
