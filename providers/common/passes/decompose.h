// A backend that lacks a kernel for a kind gets its parts.
#pragma once

#include "backend.h"

namespace epforge {

// Does that for the kinds whose parts need no shapes. `Specialize` does it for the others.
void Decompose(Graph& graph, const Backend& backend);

// Throws a `Refusal`, unless the backend can run all that a plan may make of `op`.
void CheckWithParts(Graph& graph, const Op& op, const Backend& backend);
// The cause of that refusal, if there is one.
std::optional<Cause> ObjectionTo(Graph& graph, const Op& op, const Backend& backend);

}  // namespace epforge
