// A session's copies of the model's constants. Each is made once, for all nodes and partitions.
#pragma once

#include <map>

#include "layers/layer.h"

namespace epforge::xnnpack {

// Only loading a partition adds to it, and no run comes before that.
class SharedWeights {
 public:
  explicit SharedWeights(bool allows_winograd) : winograd_(allows_winograd) {}

  // `op` is a layer of a graph that is being loaded.
  std::shared_ptr<const Layer> LayerFor(const Graph& graph, const Op& op);
  // For a constant that is read as it is.
  std::shared_ptr<const Bytes> CopyOf(const Graph& graph, ValueId id);

 private:
  const bool winograd_;
  std::map<std::string, std::shared_ptr<const Layer>> layers_;
  std::map<int, std::shared_ptr<const Bytes>> copies_;
};

}  // namespace epforge::xnnpack
