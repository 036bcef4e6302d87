// Reads ORT's graphs into the core's own terms.
#pragma once

#include <unordered_map>

#include "import/node.h"
#include "ort/constants.h"

namespace epforge {

// It refers into ORT's graph, so it must not outlive the call that was given that.
class Model {
 public:
  // `outputs` are the values that are read from outside.
  Model(const OrtGraph* source, const std::vector<const OrtValueInfo*>& outputs,
        ModelConstants& constants);

  ValueId IdOf(const OrtValueInfo* info);
  // Why `node` cannot have one of its inputs, if it cannot.
  std::optional<Refusal> ObstacleTo(const Node& node) const;

  // It has the values, and no operations yet.
  Graph graph;
  std::vector<Node> nodes;
  // One for each of `nodes`.
  std::vector<const OrtNode*> handles;
  // Whether ORT withheld a constant's content, so that it counts as an input.
  bool needs_constants_as_inputs = false;
  // The constants whose content is from `add_initializer`.
  std::set<ValueId> replaced;

 private:
  std::vector<ValueId> IdsOf(const std::vector<const OrtValueInfo*>& infos);
  Node ReadNode(const OrtNode* handle, const std::map<std::string, int>& opsets);

  ModelConstants& constants_;
  std::unordered_map<std::string, ValueId> ids_;
  std::unordered_map<ValueId, std::string> obstacles_;
};

// The type stays undefined for a sequence, a map, or a value that ORT knows nothing about.
Value ReadType(const OrtValueInfo* info);

std::vector<const OrtNode*> NodesOf(const OrtGraph* graph);
std::vector<const OrtValueInfo*> InputsOf(const OrtNode* node);
std::vector<const OrtValueInfo*> OutputsOf(const OrtNode* node);
std::vector<const OrtValueInfo*> OutputsOf(const OrtGraph* graph);

// Tells apart a model's graph and its subgraphs, also after some of their nodes were fused.
std::string KeyOf(const OrtGraph* graph);

}  // namespace epforge
