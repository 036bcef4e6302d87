// Convolutions and matrix products whose weights are packed once, for all shapes.
#pragma once

#include "layers/saved.h"
#include "lowering.h"

namespace epforge::xnnpack {

class Layer {
 public:
  virtual ~Layer() = default;
  // The operation is channels-last, and may have gained an epilogue.
  virtual void Lower(Lowering& lowering) const = 0;
  virtual bool TakesResidual() const = 0;
  // Compiled models keep what this writes, so a layer's form can only change under a new tag.
  virtual void Save(ArchiveWriter& archive) const = 0;
};

// Whether `op`, in a graph that is being loaded, can be a layer.
bool IsLayer(const Graph& graph, const Op& op);
// The same, as far as that does not depend on its constants' contents.
bool HasFormOfLayer(const Graph& graph, const Op& op);

// `weight` and `bias` are the contents of the operation's inputs, and are not kept.
std::unique_ptr<Layer> CreateLayer(const Graph& graph, const Op& op, const void* weight,
                                   const void* bias, bool winograd);

// For an operation that has the form of a layer. Its constants' contents are not needed.
std::unique_ptr<Layer> RestoreLayer(const Graph& graph, const Op& op, ArchiveReader& archive);

}  // namespace epforge::xnnpack
