#include "import/node.h"

#include "graph/error.h"

namespace epforge {

std::string Node::Label() const {
  if (name.empty()) return Text(op_type, " node with the output '", output_name, "'");
  return Text(op_type, " node '", name, "'");
}

const NodeAttribute* Node::Find(std::string_view attribute) const {
  const auto found = attributes.find(attribute);
  if (found == attributes.end()) return nullptr;
  found->second.was_read = true;
  return &found->second;
}

int64_t Node::Int(std::string_view attribute, int64_t otherwise) const {
  const NodeAttribute* found = Find(attribute);
  return found && !found->ints.empty() ? found->ints[0] : otherwise;
}

float Node::Float(std::string_view attribute, float otherwise) const {
  const NodeAttribute* found = Find(attribute);
  return found && !found->floats.empty() ? found->floats[0] : otherwise;
}

Shape Node::Ints(std::string_view attribute, Shape otherwise) const {
  const NodeAttribute* found = Find(attribute);
  return found && !found->ints.empty() ? found->ints : otherwise;
}

std::string Node::String(std::string_view attribute, std::string otherwise) const {
  const NodeAttribute* found = Find(attribute);
  return found && !found->text.empty() ? found->text : otherwise;
}

}  // namespace epforge
