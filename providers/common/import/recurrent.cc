// RNN, GRU and LSTM. One product gives the input's share of all steps, and a Recurrence the rest.

#include "import/extents.h"
#include "import/registry.h"

namespace epforge {
namespace {

enum {
  kX,
  kInputWeights,
  kRecurrentWeights,
  kBiases,
  kLengths,
  kFirstState,
  kFirstCell,
  kPeepholes
};

std::vector<Gate> ReadActivations(const Node& node) {
  const std::string names = node.String("activations", "");
  std::vector<Gate> gates;
  for (size_t start = 0; start < names.size();) {
    const std::string name = &names[start];
    start += name.size() + 1;
    if (name != "Sigmoid" && name != "Tanh" && name != "Relu") {
      Refuse(Cause::kAttribute, "the activation ", name, " is not implemented");
    }
    gates.push_back(name == "Sigmoid" ? Gate::kSigmoid
                    : name == "Tanh"  ? Gate::kTanh
                                      : Gate::kRelu);
  }
  return gates;
}

Recurrent ReadForm(const Node& node, Cell cell, size_t direction) {
  Recurrent form{cell};
  form.reverse = direction == 1 || node.String("direction", "forward") == "reverse";
  form.clip = node.Float("clip", 0);
  form.has_peepholes = node.HasInput(kPeepholes);
  form.has_lengths = node.HasInput(kLengths);
  if (cell == Cell::kPlain) form.f = Gate::kTanh;
  const std::vector<Gate> given = ReadActivations(node);
  if (given.empty()) return form;
  const size_t count = form.GateCount() - (cell != Cell::kPlain);
  if (given.size() < (direction + 1) * count) Refuse(Cause::kInvalid, "it has too few activations");
  Gate* const gates[] = {&form.f, &form.g, &form.h};
  for (size_t i = 0; i < count; ++i) *gates[i] = given[direction * count + i];
  return form;
}

class Layer {
 public:
  Layer(Builder& b, Cell cell)
      : b_(b), cell_(cell), batch_first_(b.node().Int("layout", 0)), x_(StepsFirst(kX)) {}

  // Its outputs, each with an axis for the direction.
  Builder::Values Run(size_t direction) {
    const Node& node = b_.node();
    const Recurrent form = ReadForm(node, cell_, direction);
    const auto own = [&](size_t input) { return Item(b_, b_.Widened(b_.Input(input)), direction); };
    const auto weights = [&](size_t input) { return Permuted(b_, own(input), {1, 0}); };
    const ValueId width = Width();
    const auto zeros = [&](ValueId shape) {
      return b_.Emit(OpKind::kExpand, {b_.Like(x_, 0)}, {}, {shape});
    };
    const auto state = [&](size_t input) {
      if (node.HasInput(input)) return Item(b_, StepsFirst(input), direction);
      return zeros(List(b_, {Extent(b_, x_, 1), width}));
    };

    Builder::Values inputs{b_.Emit(OpKind::kMatMul, {x_, weights(kInputWeights)}),
                           weights(kRecurrentWeights), state(kFirstState)};
    if (cell_ == Cell::kLstm) inputs.push_back(state(kFirstCell));
    if (node.HasInput(kBiases)) {
      const auto gates = [&](int64_t count) { return b_.WithScalar(OpKind::kMul, width, count); };
      const ValueId both = own(kBiases);
      ValueId recurrent = Cut(b_, both, 0, gates(form.GateCount()));
      if (cell_ == Cell::kLinearGru) {
        // The reset gate scales the last part, so that cannot be added beforehand.
        inputs.push_back(Cut(b_, recurrent, 0, gates(2)));
        const Builder::Values parts{Cut(b_, recurrent, 0, gates(0), gates(2)), zeros(width)};
        recurrent = b_.Emit(OpKind::kConcat, parts, Axis{0});
      }
      const ValueId first = Cut(b_, both, 0, gates(0), gates(form.GateCount()));
      inputs[0] = b_.Add(inputs[0], b_.Add(first, recurrent));
    } else if (cell_ == Cell::kLinearGru) {
      inputs.push_back(zeros(width));
    }
    if (form.has_peepholes) inputs.push_back(own(kPeepholes));
    if (form.has_lengths) inputs.push_back(b_.Cast(b_.Input(kLengths), DataType::kInt64));

    Builder::Values outputs =
        b_.EmitSeveral(cell_ == Cell::kLstm ? 3 : 2, OpKind::kRecurrence, inputs, form);
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = Unsqueezed(b_, outputs[i], {i == 0});
    return outputs;
  }

  void SetOutput(size_t index, Builder::Values directions) {
    if (!b_.node().HasOutput(index)) return;
    ValueId result = b_.Emit(OpKind::kConcat, std::move(directions), Axis{index == 0});
    if (batch_first_)
      result = Permuted(b_, result, index == 0 ? Shape{2, 0, 1, 3} : Shape{1, 0, 2});
    b_.SetRounded(result, index);
  }

 private:
  ValueId StepsFirst(size_t input) {
    const ValueId given = b_.Widened(b_.Input(input));
    return batch_first_ ? Permuted(b_, given, {1, 0, 2}) : given;
  }

  // As a constant where it can be, so that the biases are summed once, at load.
  ValueId Width() {
    const int64_t given = b_.node().Int("hidden_size", 0);
    return given > 0 ? b_.Ints({given}) : Extent(b_, b_.Input(kRecurrentWeights), -1);
  }

  Builder& b_;
  const Cell cell_;
  const bool batch_first_;
  const ValueId x_;
};

void ImportLayer(Builder& b, Cell cell) {
  const std::string direction = b.node().String("direction", "forward");
  if (direction != "forward" && direction != "reverse" && direction != "bidirectional") {
    Refuse(Cause::kInvalid, "the direction ", direction, " is unknown");
  }
  Layer layer(b, cell);
  std::vector<Builder::Values> outputs(cell == Cell::kLstm ? 3 : 2);
  for (size_t i = 0; i < (direction == "bidirectional" ? 2 : 1); ++i) {
    const Builder::Values results = layer.Run(i);
    for (size_t k = 0; k < results.size(); ++k) outputs[k].push_back(results[k]);
  }
  for (size_t k = 0; k < outputs.size(); ++k) layer.SetOutput(k, outputs[k]);
}

void ImportRnn(Builder& b) { ImportLayer(b, Cell::kPlain); }

void ImportGru(Builder& b) {
  ImportLayer(b, b.node().Int("linear_before_reset", 0) ? Cell::kLinearGru : Cell::kGru);
}

void ImportLstm(Builder& b) {
  if (b.node().Int("input_forget", 0)) Refuse(Cause::kAttribute, "input_forget is not implemented");
  ImportLayer(b, Cell::kLstm);
}

constexpr Importer kImporters[] = {
    {"GRU", OpKind::kMatMul, ImportGru, OpKind::kRecurrence},
    {"LSTM", OpKind::kMatMul, ImportLstm, OpKind::kRecurrence},
    {"RNN", OpKind::kMatMul, ImportRnn, OpKind::kRecurrence},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
