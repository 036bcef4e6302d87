#pragma once

#include <map>
#include <string_view>

#include "graph/graph.h"

namespace epforge {

// An attribute of any ONNX kind. A single number is a list of one.
struct NodeAttribute {
  Shape ints;
  std::vector<float> floats;
  // In a list, each text ends with a null character.
  std::string text;
  std::optional<HostTensor> tensor;
  // Whether an importer has asked for it.
  mutable bool was_read = false;
};

// An ONNX node, whose values are those of a `Graph`.
struct Node {
  std::string name;
  // What a node without a name is known by.
  std::string output_name;
  std::string op_type;
  std::string domain;
  // The opset that introduced this form of the operator, and the one that the model imports
  // for the node's domain.
  int version = 0;
  int opset = 0;
  // `kNoValue` stands for an omitted input, and for an output that nothing reads.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  // What the node's subgraphs read from outside.
  std::vector<ValueId> implicit_inputs;
  std::map<std::string, NodeAttribute, std::less<>> attributes;
  // Whether a provider of higher priority has it already.
  bool taken = false;

  std::string Label() const;
  bool HasInput(size_t index) const { return index < inputs.size() && inputs[index] != kNoValue; }
  bool HasOutput(size_t index) const {
    return index < outputs.size() && outputs[index] != kNoValue;
  }

  const NodeAttribute* Find(std::string_view attribute) const;
  int64_t Int(std::string_view attribute, int64_t otherwise) const;
  float Float(std::string_view attribute, float otherwise) const;
  Shape Ints(std::string_view attribute, Shape otherwise = {}) const;
  std::string String(std::string_view attribute, std::string otherwise) const;
};

}  // namespace epforge
