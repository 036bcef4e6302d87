#pragma once

#include "kernel.h"
#include "layers/layer.h"
#include "private_pool.h"

namespace epforge::xnnpack {

// By `PackedInputs::handle`.
using Layers = std::vector<std::unique_ptr<const Layer>>;

// Null for an operation that is no layer.
inline const Layer* LayerOf(const Layers& layers, const Op& op) {
  return op.packed.count > 0 ? layers[op.packed.handle].get() : nullptr;
}

// Without a `pool`, the session's threads do the work. `threads` is at least as many as there are.
// `layers` and `pool` outlive the stream.
std::unique_ptr<Stream> CreateStream(const Layers& layers, PrivatePool* pool, size_t threads);

}  // namespace epforge::xnnpack
