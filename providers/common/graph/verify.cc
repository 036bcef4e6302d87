#include "graph/verify.h"

#include "graph/error.h"

namespace epforge {
namespace {

class Verifier {
 public:
  Verifier(const Graph& graph, Phase phase)
      : graph_(graph), planned_(phase == Phase::kPlanned), made_(graph.values.size()) {}

  void Make(ValueId id) {
    CheckValue(id);
    if (made_[id]) Fail("%", id, " is made twice");
    made_[id] = true;
  }

  void Read(ValueId id) const {
    CheckValue(id);
    if (!made_[id] && !graph_.values[id].constant) Fail("%", id, " is read before it is made");
  }

  void Check(const Op& op) {
    if (planned_ && (op.on_host || !op.parameters.empty())) Fail("it has not been planned");
    if (op.epilogue.residual && op.inputs.empty()) Fail("its residual is missing");
    for (ValueId id : op.inputs) Read(id);
    for (ValueId id : op.parameters) {
      if (id != kNoValue) Read(id);
    }
    for (size_t i = 0; i < op.OutputCount(); ++i) Make(op.Output(i));
    for (int64_t i = 1; i <= op.packed.count; ++i) {
      if (static_cast<size_t>(i) >= op.OperandCount() || !graph_.values[op.inputs[i]].constant) {
        Fail("its input ", i, " is packed, but is no constant");
      }
    }
  }

 private:
  void CheckValue(ValueId id) const {
    if (static_cast<size_t>(id) >= made_.size()) Fail("there is no value %", id);
    const Value& value = graph_.values[id];
    InfoOf(value.type);
    if (planned_ && !(value.shape && IsStatic(*value.shape))) Fail("%", id, " has no shape");
    if (value.host && (value.host->type() != value.type || value.host->shape() != value.shape)) {
      Fail("the content of %", id, " has another type or shape");
    }
  }

  const Graph& graph_;
  const bool planned_;
  std::vector<bool> made_;
};

}  // namespace

void Verify(const Graph& graph, Phase phase) {
  Verifier verifier(graph, phase);
  for (ValueId id : graph.inputs) verifier.Make(id);
  for (const Op& op : graph.ops) Naming(op.node, [&] { verifier.Check(op); });
  for (ValueId id : graph.outputs) verifier.Read(id);
}

}  // namespace epforge
