#include <algorithm>
#include <cstring>

#include "graph/view.h"
#include "ops/registry.h"

namespace epforge {
namespace {

const Definition* definitions[kKindCount];

void VerifyShapes(const Graph& graph, const Op& op) {
  if (Is(op, kAliases) && graph.BytesOf(op.inputs[0]) != graph.BytesOf(op.output)) {
    Fail("a view has another size than its input");
  }
  if (!Is(op, kElementwise)) return;
  const Shape& output = graph.ShapeOf(op.output);
  for (ValueId id : op.inputs) {
    // A single element may have any rank.
    if (graph.CountOf(id) != 1 && Broadcast(graph.ShapeOf(id), output) != output) {
      Fail("the shape ", graph.ShapeOf(id), " does not broadcast to ", output);
    }
  }
}

// For each of the original's axes, its place after the change.
Shape Inverse(const Shape& order) {
  Shape places(order.size());
  for (size_t i = 0; i < order.size(); ++i) places[order[i]] = i;
  return places;
}

}  // namespace

void KindRegistration::Add(const Definition& definition) {
  definitions[static_cast<size_t>(definition.kind)] = &definition;
}

const Definition& Define(OpKind kind) {
  const Definition* definition = definitions[static_cast<size_t>(kind)];
  if (!definition) Fail("no file of ops/ defines ", Name(kind));
  return *definition;
}

DataType OperandType(const Graph& graph, const Op& op) {
  return graph.TypeOf(op.inputs.at(Is(op, kHasCondition)));
}

void InferShapes(Graph& graph, Op& op) {
  const Definition& definition = Define(op.kind);
  for (size_t i = 0; i < op.OutputCount(); ++i) {
    Shape shape = i == 0 ? definition.infer(graph, op) : definition.infer_further(graph, op, i);
    ElementCount(shape);  // Refuses a shape that no tensor can have.
    graph.values[op.Output(i)].shape = std::move(shape);
  }
  op.parameters.clear();
}

bool CanEvaluate(const Op& op) {
  const Definition& definition = Define(op.kind);
  return definition.Is(kPlanned) ||
         (op.small && (definition.evaluate || definition.Is(kEvaluatesInParts)));
}

bool CanCount(const Graph& graph, const Op& op) {
  const Definition& definition = Define(op.kind);
  const auto is_whole = [&](ValueId id) {
    const Value& value = graph.values[id];
    if (value.constant && !value.host) return false;
    // A mask's two levels are constant floats.
    return TypeSet{kIndices, DataType::kBool}.Has(value.type) || (value.host && !definition.count);
  };
  return (definition.evaluate || definition.count || definition.Is(kEvaluatesInParts)) &&
         !op.quantized && std::all_of(op.inputs.begin(), op.inputs.end(), is_whole);
}

void Evaluate(Graph& graph, const Op& op) {
  const Definition& definition = Define(op.kind);
  Definition::Evaluate* const evaluate = definition.count ? definition.count : definition.evaluate;
  for (size_t i = 0; i < op.OutputCount(); ++i) {
    Value& value = graph.values[op.Output(i)];
    auto result = std::make_shared<HostTensor>(value.type, *value.shape);
    if (result->count() > 0) evaluate(graph, op, i, *result);
    value.host = std::move(result);
    value.constant = true;
  }
}

void VerifyOperations(const Graph& graph, bool planned) {
  for (const Op& op : graph.ops) {
    Naming(op.node, [&] {
      const Definition& definition = Define(op.kind);
      const size_t count = op.OperandCount();
      if (count < definition.least_inputs || count > definition.most_inputs) {
        Fail("it cannot have ", count, " inputs");
      }
      if (op.OutputCount() > 1 && !definition.infer_further) Fail("it has only one output");
      if (planned) VerifyShapes(graph, op);
    });
  }
}

bool ReorderAxis(const Graph&, Op& op, const Shape& order) {
  op.As<Axis>().axis = Inverse(order)[op.As<Axis>().axis];
  return true;
}

bool ReorderAxes(const Graph&, Op& op, const Shape& order) {
  Shape& axes = op.As<Axes>().axes;
  axes = Permuted(Inverse(order), axes);
  std::sort(axes.begin(), axes.end());
  return true;
}

void BecomeView(Op& op) { op.Become(OpKind::kReshape, {op.inputs[0]}); }

void BecomeFill(Emitter& e, Op& op, Number value) {
  op.Become(OpKind::kExpand, {e.Scalar(e.graph().TypeOf(op.output), value)});
}

bool HasEmptyOperand(const Graph& graph, const Op& op) { return graph.CountOf(op.inputs[0]) == 0; }

void ViewIfSameCount(Emitter& e, Op& op) {
  if (e.graph().CountOf(op.inputs[0]) == e.graph().CountOf(op.output)) BecomeView(op);
}

void EvaluateThroughView(const Graph& graph, const Op& op, size_t, HostTensor& result) {
  const HostTensor& source = graph.HostOf(op.inputs[0]);
  const View view = View::Of(graph, op);
  const size_t size = SizeOf(result.type());
  for (int64_t i = 0; i < result.count(); ++i) {
    std::memcpy(static_cast<char*>(result.data()) + i * size,
                &source.bytes()[view.Locate(i) * size], size);
  }
}

}  // namespace epforge
