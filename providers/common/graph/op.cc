#include "graph/op.h"

namespace epforge {

Op::Op() = default;
Op::Op(const Op&) = default;
Op::Op(Op&&) noexcept = default;
Op& Op::operator=(const Op&) = default;
Op& Op::operator=(Op&&) noexcept = default;
Op::~Op() = default;

std::vector<ValueId> Op::Outputs() const {
  std::vector<ValueId> ids{output};
  for (ValueId id : further_outputs) ids.push_back(id);
  return ids;
}

const Quantization* Op::QuantizationOf(size_t input) const {
  if (!quantized || input >= quantized->inputs.size()) return nullptr;
  return quantized->inputs[input] ? &*quantized->inputs[input] : nullptr;
}

void Op::Become(OpKind new_kind, std::vector<ValueId> new_inputs, Attributes new_attributes) {
  kind = new_kind;
  inputs = std::move(new_inputs);
  parameters.clear();
  attributes = std::move(new_attributes);
}

}  // namespace epforge
