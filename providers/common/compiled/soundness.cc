#include "compiled/soundness.h"

#include <algorithm>

#include "graph/verify.h"
#include "ops/definition.h"

namespace epforge {
namespace {

void CheckValue(const Value& value) {
  if (value.constant) {
    if (!value.shape) Fail("a constant has no shape");
    BytesOf(value.type, ElementCount(*value.shape));  // Refuses one that no tensor can have.
  } else if (value.host || value.weight != kNoWeight) {
    Fail("a value has a content, but is no constant");
  }
}

void CheckOp(const Graph& graph, const Op& op) {
  for (ValueId id : op.Outputs()) {
    if (graph.values[id].constant) Fail("it writes a constant");
  }
  // The planner adds these later, unless they went into a quantised operation.
  if (op.epilogue.residual || op.epilogue.Activates() || (op.epilogue.Clamps() && !op.quantized)) {
    Fail("it has an epilogue");
  }
  if (!(op.epilogue.low < op.epilogue.high)) Fail("its bounds are in the wrong order");
  if (op.packed.count < 0 || (op.on_host && op.packed.count > 0)) Fail("it cannot be packed");
  if (op.on_host ? !CanEvaluate(op) && !CanCount(graph, op) : Is(op, kPlanned)) {
    Fail("it cannot run where it is placed");
  }
  CheckTypes(graph, op);
  CheckAttributes(graph, op);
}

}  // namespace

void CheckSoundness(const Graph& graph) {
  std::for_each(graph.values.begin(), graph.values.end(), CheckValue);
  Verify(graph, Phase::kLoaded);
  VerifyOperations(graph, /*planned=*/false);
  for (const Op& op : graph.ops) Naming(op.node, [&] { CheckOp(graph, op); });
}

}  // namespace epforge
