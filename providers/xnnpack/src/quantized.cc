#include "quantized.h"

#include <unordered_map>
#include <utility>

#include "layers/winograd.h"
#include "ops/definition.h"
#include "passes/uses.h"

namespace epforge::xnnpack {
namespace {

bool Within(float ratio, float least) { return ratio >= least && ratio < 256; }

class Signer {
 public:
  explicit Signer(Graph& graph) : graph_(graph) {}

  void Add(Op op) {
    bool signs_output = false;
    if (op.quantized && op.quantized->output) {
      QuantizedForm form = *op.quantized;
      for (size_t i = 0; i < op.inputs.size(); ++i) {
        if (op.packed.Has(i) || !IsUnsigned(op.inputs[i])) continue;
        op.inputs[i] = TwinOf(op.inputs[i], op.node);
        form.inputs[i]->zero_points[0] -= 128;
      }
      signs_output = IsUnsigned(op.output);
      if (signs_output) form.output.value().zero_points[0] -= 128;
      op.quantized = std::make_shared<QuantizedForm>(std::move(form));
    } else if (op.kind == OpKind::kQuantize) {
      signs_output = IsUnsigned(op.output) && SignZeroPoint(op);
    } else if (op.kind == OpKind::kDequantize && twins_.count(op.inputs[0]) && SignZeroPoint(op)) {
      op.inputs[0] = twins_[op.inputs[0]];
    }
    const ValueId original = op.output;
    if (signs_output) op.output = NewTwin(original);
    graph_.ops.push_back(op);
    if (signs_output) FlipSign(op.output, original, op.node);
  }

 private:
  bool IsUnsigned(ValueId id) const { return graph_.TypeOf(id) == DataType::kUint8; }

  bool SignZeroPoint(Op& conversion) {
    const std::optional<Number> zero_point = graph_.ScalarOf(conversion.inputs[2]);
    if (!zero_point) return false;
    conversion.inputs[2] =
        graph_.AddConstant(HostTensor::Of(DataType::kInt8, {}, {*zero_point - 128}));
    return true;
  }

  ValueId NewTwin(ValueId id) {
    return twins_[id] = graph_.AddValue(DataType::kInt8, graph_.ShapeOf(id));
  }

  ValueId TwinOf(ValueId id, const std::string& node) {
    if (!twins_.count(id)) FlipSign(id, NewTwin(id), node);
    return twins_[id];
  }

  // Bytes wrap around, so one addition converts in either direction.
  void FlipSign(ValueId from, ValueId to, const std::string& node) {
    const uint8_t sign = 0x80;
    Op op;
    op.Become(OpKind::kAdd, {from, graph_.AddConstant(HostTensor(graph_.TypeOf(from), {}, &sign))});
    op.output = to;
    op.node = node;
    graph_.ops.push_back(std::move(op));
  }

  Graph& graph_;
  std::unordered_map<ValueId, ValueId> twins_;
};

}  // namespace

bool CanFold(const Graph& graph, const Op& op, bool winograd) {
  const Element output = Element::OfOutput(graph, op);
  const bool on_integers = op.quantized && op.quantized->output;
  if (on_integers && !output.HasRoomWithin(op.epilogue)) return false;
  if (Is(op, kHasWeights)) {
    return IsLayer(graph, op) && !(on_integers && winograd && PrefersWinogradToIntegers(graph, op));
  }
  const auto input = [&](size_t index) { return Element::OfInput(graph, op, index); };
  if (Is(op, kSelects)) {
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      if (input(i).scale != output.scale || input(i).zero_point != output.zero_point) return false;
    }
    return !output.Binding(op.epilogue).Clamps();
  }
  switch (op.kind) {
    // The limits are those of XNNPACK's fixed-point multipliers.
    case OpKind::kAdd:
    case OpKind::kSub:
      return Within(input(0).scale / output.scale, 0x1p-10f) &&
             Within(input(1).scale / output.scale, 0x1p-10f);
    case OpKind::kMul:
      return Within(input(0).scale * input(1).scale / output.scale, 0x1p-16f);
    default:
      return false;
  }
}

void ToSigned(Graph& graph) {
  Signer signer(graph);
  for (Op& op : std::exchange(graph.ops, {})) signer.Add(std::move(op));
  RemoveUnusedOps(graph);
}

}  // namespace epforge::xnnpack
