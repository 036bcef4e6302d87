#include "kernels/launcher.h"

#include <algorithm>

namespace epforge::cann {

bool Program::HasOtherWayFor(const AnyCall& call) const {
  const std::string_view name = call.function.name;
  return on_rejection && (name == "Matmul" || name == "Addmm" || name == "Convolution");
}

bool Occasion::operator==(const Occasion& other) const {
  const auto is_same = [](Span a, Span b) { return a.start == b.start && a.end == b.end; };
  return is_in_place == other.is_in_place && is_for_capture == other.is_for_capture &&
         std::equal(spans.begin(), spans.end(), other.spans.begin(), other.spans.end(), is_same);
}

std::optional<Tensor> Launcher::OptionalIn(size_t index) const {
  if (index >= op.inputs.size()) return std::nullopt;
  return In(index);
}

Tensor Launcher::Temporary(DataType type, Shape shape) {
  const Place place = Place{Place::kTemporaries} + used_bytes_;
  used_bytes_ += kMemoryRules.Footprint(BytesOf(type, ElementCount(shape)));
  program.temporary_bytes = std::max(program.temporary_bytes, used_bytes_);
  return {place, type, std::move(shape)};
}

Tensor Launcher::Constant(Number value, DataType type) {
  const Tensor constant = Temporary(type, {1});
  Call(ACLNN(InplaceFillScalar), constant, Real(value));
  return constant;
}

void Launcher::Add(const AnyCall* call) {
  program.calls.push_back(std::unique_ptr<const AnyCall>(call));
}

}  // namespace epforge::cann
