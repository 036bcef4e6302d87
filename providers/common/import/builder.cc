#include "import/builder.h"

namespace epforge {

ValueId Builder::Input(size_t index) const {
  if (!node_.HasInput(index)) Refuse(Cause::kInvalid, "input ", index, " is missing");
  read_[index] = true;
  return node_.inputs[index];
}

ValueId Builder::Parameter(size_t index) const {
  if (!node_.HasInput(index)) return kNoValue;
  const Value& value = graph().values[Input(index)];
  if (value.constant && !value.host) {
    Refuse(Cause::kShape, "input ", index, " is too large for one that determines a shape");
  }
  return node_.inputs[index];
}

ValueId Builder::Parameter(size_t index, std::string_view attribute) {
  const NodeAttribute* found = node_.Find(attribute);
  if (!found) return Parameter(index);
  if (found->floats.empty()) return Ints(found->ints);
  const int64_t count = found->floats.size();
  return Constant(HostTensor(DataType::kFloat, {count}, found->floats.data()));
}

ValueId Builder::SetOutput(ValueId value, size_t index) {
  if (!node_.HasOutput(index)) return value;
  if (graph().TypeOf(value) != graph().TypeOf(node_.outputs[index])) {
    Refuse(Cause::kType, "output ", index, " has an unexpected type");
  }
  return Assign(value, node_.outputs[index]);
}

void Builder::SetRounded(ValueId value, size_t index) {
  if (node_.HasOutput(index)) SetOutput(Cast(value, graph().TypeOf(node_.outputs[index])), index);
}

void Builder::RefuseUnread() const {
  for (size_t i = 0; i < read_.size(); ++i) {
    if (node_.HasInput(i) && !read_[i]) {
      Refuse(Cause::kAttribute, "its optional input ", i, " is not implemented");
    }
  }
  for (const auto& [name, attribute] : node_.attributes) {
    if (!attribute.was_read) Refuse(Cause::kAttribute, name, " is not implemented");
  }
}

}  // namespace epforge
