#include "exec/variation.h"

#include <algorithm>
#include <tuple>

#include "graph/text.h"

namespace epforge {
namespace {

bool IsSameWork(const Op& a, const Op& b) {
  const auto form = [](const Op& op) {
    return std::tie(op.kind, op.inputs, op.output, op.further_outputs, op.epilogue.residual,
                    op.epilogue.low, op.epilogue.high, op.epilogue.activation);
  };
  return form(a) == form(b) && Print(a.attributes) == Print(b.attributes);
}

}  // namespace

Stretch::Stretch(const Shape& earlier, const Shape& later, const std::vector<Length>& lengths) {
  if (earlier.size() != later.size()) Fail("a rank varies");
  for (size_t axis = 0; axis < later.size(); ++axis) {
    if (earlier[axis] == later[axis]) continue;
    const auto found = std::find_if(lengths.begin(), lengths.end(), [&](const Length& length) {
      return length.earlier == earlier[axis] && length.later == later[axis];
    });
    if (found == lengths.end()) Fail("an extent varies that the prologue does not compute");
    axes_.emplace_back(axis, found - lengths.begin());
  }
}

Shape Stretch::Of(Shape shape, const Shape& lengths) const {
  for (const auto& [axis, length] : axes_) shape[axis] = lengths[length];
  return shape;
}

bool Stretch::Matches(const Shape& shape, const Shape& actual, Shape& lengths) const {
  if (shape.size() != actual.size()) return false;
  auto next = axes_.begin();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t expected = shape[axis];
    if (next != axes_.end() && next->first == axis) {
      int64_t& length = lengths[next++->second];
      expected = length = length == kUnknownExtent ? actual[axis] : length;
    }
    if (actual[axis] != expected) return false;
  }
  return true;
}

size_t Stretch::BytesOf(const Value& value, const Shape& lengths) const {
  int64_t count = ElementCount(*value.shape);
  for (const auto& [axis, length] : axes_) count = count / (*value.shape)[axis] * lengths[length];
  return epforge::BytesOf(value.type, count);
}

Variability::Variability(Samples& samples)
    : length_count(samples.lengths.size()), checked(samples.checked) {
  const Graph& earlier = samples.earlier;
  Graph& later = samples.later;
  if (earlier.values.size() != later.values.size() || earlier.outputs != later.outputs ||
      !std::equal(earlier.ops.begin(), earlier.ops.end(), later.ops.begin(), later.ops.end(),
                  IsSameWork)) {
    Fail("the operations depend on the lengths");
  }
  stretches.resize(later.values.size());
  const auto compare = [&](ValueId id) {
    const Value& before = earlier.values[id];
    const Value& after = later.values[id];
    if (before.host != after.host &&
        (!before.host || !after.host || before.host->bytes() != after.host->bytes())) {
      Fail("a constant depends on the lengths");
    }
    stretches[id] = Stretch(*before.shape, *after.shape, samples.lengths);
  };
  for (const Op& op : later.ops) {
    std::for_each(op.inputs.begin(), op.inputs.end(), compare);
    for (ValueId id : op.Outputs()) compare(id);
  }
  std::for_each(later.outputs.begin(), later.outputs.end(), compare);

  Shape capacities;
  for (const Length& length : samples.lengths) {
    capacities.push_back(length.capacity);
    headroom = std::max(headroom, static_cast<double>(length.capacity) / length.later);
  }
  for (size_t id = 0; id < stretches.size(); ++id) {
    if (stretches[id].Varies())
      later.values[id].shape = stretches[id].Of(later.ShapeOf(id), capacities);
  }
}

bool Variability::Varies() const {
  return std::any_of(stretches.begin(), stretches.end(),
                     [](const Stretch& each) { return each.Varies(); });
}

bool Variability::Varies(const Op& op) const {
  const auto varies = [&](ValueId id) { return StretchOf(id).Varies(); };
  return varies(op.output) || std::any_of(op.inputs.begin(), op.inputs.end(), varies) ||
         std::any_of(op.further_outputs.begin(), op.further_outputs.end(), varies);
}

const Stretch& Variability::StretchOf(ValueId id) const {
  static const Stretch kSteady;
  return stretches.empty() ? kSteady : stretches[id];
}

}  // namespace epforge
