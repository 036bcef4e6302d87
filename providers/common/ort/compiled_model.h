// Opens the partitions of a compiled model.
#pragma once

#include "exec/restoring.h"
#include "ort/context_node.h"
#include "ort/fused_node.h"
#include "ort/side_file.h"

namespace epforge {

class CompiledModel {
 public:
  // `nodes` are one graph's EPContext nodes of this provider. `path` is the model's, if it has one.
  CompiledModel(const std::vector<const OrtNode*>& nodes, const Path& path, Backend& backend,
                const Target& target, const WeightNumbering& numbering);

  FittedPartition Take(const OrtNode* node, const OrtNode* fused);

 private:
  // By the archive's checksum and the name. A model that was merged from several has several.
  using Key = std::pair<uint64_t, std::string>;

  std::map<const OrtNode*, Key> keys_;
  // One for each node, also where several nodes have the same key.
  std::multimap<Key, RestoredPartition> partitions_;
};

}  // namespace epforge
