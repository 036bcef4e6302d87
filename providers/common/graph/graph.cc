#include "graph/graph.h"

#include "graph/error.h"

namespace epforge {

ValueId Graph::AddValue(Value value) {
  values.push_back(std::move(value));
  return values.size() - 1;
}

ValueId Graph::AddValue(DataType type, std::optional<Shape> shape) {
  return AddValue({type, std::move(shape), false, nullptr});
}

ValueId Graph::AddConstant(HostTensor tensor) {
  auto host = std::make_shared<const HostTensor>(std::move(tensor));
  return AddValue({host->type(), host->shape(), true, host, host->bytes().data()});
}

std::optional<size_t> Graph::RankOf(ValueId id) const {
  if (!values[id].shape) return std::nullopt;
  return ShapeOf(id).size();
}

const void* Graph::ContentOf(ValueId id) const {
  return values[id].host ? values[id].host->bytes().data() : values[id].initializer;
}

const HostTensor& Graph::HostOf(ValueId id) const {
  if (!values[id].host) Fail("a value that determines a shape is not known on the host");
  return *values[id].host;
}

Shape Graph::IntsOf(ValueId id) const {
  if (id == kNoValue) return {};
  const HostTensor& tensor = HostOf(id);
  Shape ints(tensor.count());
  for (size_t i = 0; i < ints.size(); ++i) ints[i] = tensor.Get(i);
  return ints;
}

std::optional<Number> Graph::ScalarOf(ValueId id) const {
  if (!values[id].host || values[id].host->count() != 1) return std::nullopt;
  return values[id].host->Get(0);
}

}  // namespace epforge
