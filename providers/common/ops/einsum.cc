// Einsum, as a chain of batched matrix products from left to right.

#include <algorithm>
#include <map>

#include "ops/registry.h"
#include "ops/shaped.h"

namespace epforge {
namespace {

// A letter is its own label. The axes under an ellipsis are labelled -1, -2, ... from the last.
Shape LabelsOf(std::string_view term, int64_t ellipsis_axes) {
  Shape labels;
  for (size_t i = 0; i < term.size(); ++i) {
    if (term[i] != '.') {
      labels.push_back(term[i]);
      continue;
    }
    for (int64_t label = -ellipsis_axes; label < 0; ++label) labels.push_back(label);
    i += 2;
  }
  return labels;
}

// Those of `labels` that are, or that are not, among `others`.
Shape Filtered(const Shape& labels, const Shape& others, bool among) {
  Shape kept;
  for (int64_t label : labels) {
    if (Contains(others, label) == among) kept.push_back(label);
  }
  return kept;
}

Shape PlacesOf(const Shape& wanted, const Shape& labels) {
  Shape places;
  for (int64_t label : wanted) {
    places.push_back(std::find(labels.begin(), labels.end(), label) - labels.begin());
  }
  return places;
}

struct Operand {
  ValueId value;
  Shape labels;
};

class Contraction {
 public:
  Contraction(Emitter& e, const Op& op) : e_(e) {
    const std::string_view text = op.As<Equation>().text;
    const size_t arrow = text.find("->");
    std::string_view terms = text.substr(0, arrow);
    for (ValueId input : op.inputs) {
      const std::string_view term = terms.substr(0, terms.find(','));
      terms.remove_prefix(std::min(term.size() + 1, terms.size()));
      AddOperand(input, term);
    }
    const int64_t ellipsis_axes =
        extents_.empty() ? 0 : -std::min<int64_t>(extents_.begin()->first, 0);
    output_ = LabelsOf(arrow == text.npos ? "..." : text.substr(arrow + 2), ellipsis_axes);
    for (const auto& entry : extents_) {
      const bool is_free =
          entry.first > 0 && std::count(text.begin(), text.end(), entry.first) == 1;
      if (arrow == text.npos && is_free) output_.push_back(entry.first);
    }
  }

  ValueId Compute() {
    for (Operand& operand : operands_) operand = WithoutRepeats(WithoutBroadcast(operand));
    Operand result = Summed(operands_[0], NeededFrom(1));
    for (size_t i = 1; i < operands_.size(); ++i) {
      const Shape needed = NeededFrom(i + 1);
      result = Multiplied(result, Summed(operands_[i], Joined(needed, result.labels)), needed);
    }
    return Transposed(e_, result.value, PlacesOf(output_, result.labels));
  }

 private:
  void AddOperand(ValueId input, std::string_view term) {
    const Shape shape = ExtentsOf(e_, input);
    const int64_t unnamed = static_cast<int64_t>(shape.size()) - LabelsOf(term, 0).size();
    const Shape labels = LabelsOf(term, unnamed);
    if (labels.size() != shape.size()) Fail("'", term, "' does not fit the shape ", shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      int64_t& extent = extents_.emplace(labels[axis], 1).first->second;
      extent = Broadcast({extent}, {shape[axis]})[0];
    }
    operands_.push_back({input, labels});
  }

  Shape ShapeOf(const Shape& labels) const {
    Shape shape;
    for (int64_t label : labels) shape.push_back(extents_.at(label));
    return shape;
  }

  // The labels that the output or an operand from `first` on has.
  Shape NeededFrom(size_t first) const {
    Shape labels = output_;
    for (size_t i = first; i < operands_.size(); ++i) labels = Joined(labels, operands_[i].labels);
    return labels;
  }

  // An operand is the same all along an axis that it is broadcast over, so it loses that axis.
  Operand WithoutBroadcast(const Operand& operand) {
    const Shape shape = ExtentsOf(e_, operand.value);
    Shape labels;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == extents_.at(operand.labels[axis])) labels.push_back(operand.labels[axis]);
    }
    return {Viewed(e_, operand.value, ShapeOf(labels)), labels};
  }

  // Where a label repeats, it takes the diagonal.
  Operand WithoutRepeats(const Operand& operand) {
    const Shape shape = ShapeOf(operand.labels);
    const Shape strides = ContiguousStrides(shape);
    Shape labels;
    Shape steps;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!Contains(labels, operand.labels[axis])) labels.push_back(operand.labels[axis]);
      steps.resize(labels.size());
      steps[PlacesOf({operand.labels[axis]}, labels)[0]] += strides[axis];
    }
    if (labels == operand.labels) return operand;
    const ValueId flat = Viewed(e_, operand.value, {ElementCount(shape)});
    return {Gathered(e_, flat, 0, Offsets(e_, ShapeOf(labels), steps)), labels};
  }

  Operand Summed(const Operand& operand, const Shape& needed) {
    const Shape axes = PlacesOf(Filtered(operand.labels, needed, false), operand.labels);
    if (axes.empty()) return operand;
    const ValueId sums = e_.Emit(OpKind::kReduceSum, {operand.value},
                                 Reduction{/*drops_axes=*/true}, {e_.Ints(axes)});
    return {sums, Filtered(operand.labels, needed, true)};
  }

  ValueId AsMatrices(const Operand& operand, const Shape& batch, const Shape& rows,
                     const Shape& columns) {
    const Shape order = PlacesOf(Joined(Joined(batch, rows), columns), operand.labels);
    const auto count = [&](const Shape& labels) { return ElementCount(ShapeOf(labels)); };
    return Viewed(e_, Transposed(e_, operand.value, order),
                  {count(batch), count(rows), count(columns)});
  }

  Operand Multiplied(const Operand& left, const Operand& right, const Shape& needed) {
    const Shape shared = Filtered(left.labels, right.labels, true);
    const Shape batch = Filtered(shared, needed, true);
    const Shape depth = Filtered(shared, needed, false);
    const Shape rows = Filtered(left.labels, shared, false);
    const Shape columns = Filtered(right.labels, shared, false);
    const ValueId product = e_.Emit(OpKind::kMatMul, {AsMatrices(left, batch, rows, depth),
                                                      AsMatrices(right, batch, depth, columns)});
    const Shape labels = Joined(Joined(batch, rows), columns);
    return {Viewed(e_, product, ShapeOf(labels)), labels};
  }

  Emitter& e_;
  std::vector<Operand> operands_;
  std::map<int64_t, int64_t> extents_;
  Shape output_;
};

// The importer has checked the equation's syntax.
void DecomposeEinsum(Emitter& e, const Op& op) {
  e.Assign(Contraction(e, op).Compute(), op.output);
}

constexpr Kind kKinds[] = {Composite(OpKind::kEinsum, DecomposeEinsum).Inputs(1, kAnyNumber)};
const KindRegistration kRegistration(kKinds);

}  // namespace
}  // namespace epforge
