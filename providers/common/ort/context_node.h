// ORT's EPContext node, which stands for one partition in a compiled model.
#pragma once

#include <set>

#include "compiled/archive.h"
#include "ort/api.h"

namespace epforge {

struct ContextNode {
  std::string partition;
  // Of the archive that has the partition. The nodes of one compilation share it.
  Seal seal;
  bool is_embedded = false;
  // The side file's name. Of an embedded archive, one node has the bytes and the others nothing.
  std::string content;
};

// Any provider's.
bool IsContextNode(const OrtNode* node);
bool IsOurContextNode(const OrtNode* node);
ContextNode ReadContextNode(const OrtNode* node);

// It takes the place of `fused`, and has the `further` inputs behind that node's.
Owned<OrtNode> CreateContextNode(const OrtNode* fused, const ContextNode& context,
                                 const std::set<std::string>& further);

}  // namespace epforge
