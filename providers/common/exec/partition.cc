#include "exec/partition.h"

#include "graph/verify.h"
#include "ops/definition.h"
#include "passes/decompose.h"
#include "passes/host.h"
#include "passes/specialize.h"
#include "passes/uses.h"

namespace epforge {

Partition::Partition(Graph graph, std::shared_ptr<Backend> backend,
                     std::shared_ptr<PlanBytes> plan_bytes, WeightNumbering numbering,
                     Observer observer)
    : backend_(std::move(backend)),
      observer_(std::move(observer)),
      graph_(std::move(graph)),
      plans_(std::move(plan_bytes)) {
  Adapt(graph_, *backend_);
  RemoveUnusedOps(graph_);
  determines_shapes_ = PlaceOnHost(graph_, *backend_);
  ConstantFolder folder(std::move(numbering));
  // The backend may want to keep a weight quantised.
  folder.Fold(graph_, OpKind::kDequantize);
  backend_->Rewrite(graph_);
  folder.Fold(graph_);
  Verify(graph_, Phase::kLoaded);
  VerifyOperations(graph_, /*planned=*/false);
  weights_ = backend_->Load(graph_);
  for (Value& value : graph_.values) value.initializer = nullptr;
}

std::shared_ptr<CachedPlan> Partition::PlanFor(const std::vector<Value>& inputs) {
  return plans_.Find(inputs, [&] {
    const auto graph = std::make_shared<Graph>(graph_);
    for (size_t i = 0; i < inputs.size(); ++i) {
      Value& value = graph->values[graph->inputs[i]];
      value.shape = inputs[i].shape;
      if (determines_shapes_[i]) value.host = inputs[i].host;
    }
    Specialize(*graph, *backend_);
    if (observer_) observer_(*graph);
    return std::pair(graph, weights_->Prepare(graph));
  });
}

}  // namespace epforge
