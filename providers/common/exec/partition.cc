#include "exec/partition.h"

#include <algorithm>

#include "graph/verify.h"
#include "ops/definition.h"
#include "passes/decompose.h"
#include "passes/host.h"
#include "passes/specialize.h"
#include "passes/uses.h"

namespace epforge {
namespace {

// How many of the recent plans a new run is compared with.
constexpr size_t kCandidates = 4;

// Whether an input leaves it again with more rows, or is only measured, as another partition's
// cache is for the positions.
bool HasCache(const Graph& graph) {
  const auto is_input = [&](ValueId id) {
    return std::count(graph.inputs.begin(), graph.inputs.end(), id) && !graph.values[id].constant;
  };
  const Uses uses(graph);
  const auto shows_cache = [&](const Op& op) {
    if (Is(op, kMeasures)) return is_input(op.inputs[0]) && uses.ReadsOf(op.inputs[0]) == 0;
    if (op.on_host || op.kind != OpKind::kConcat) return op.kind == OpKind::kAppend;
    // Some exporters take keys and values from one tensor, or cast them.
    ValueId past = op.inputs[0];
    for (int step = 0; step < 3 && uses.Producer(past); ++step)
      past = uses.Producer(past)->inputs[0];
    return is_input(past) && uses.ReadsOf(op.output) > 1;
  };
  return std::any_of(graph.ops.begin(), graph.ops.end(), shows_cache);
}

}  // namespace

Loaded Load(Graph graph, Backend& backend, WeightNumbering numbering,
            const std::function<void(const Loaded&)>& inspect) {
  Adapt(graph, backend);
  RemoveUnusedOps(graph);
  std::vector<bool> determines_shapes = PlaceOnHost(graph, backend);
  ConstantFolder folder(std::move(numbering));
  // The backend may want to keep a weight quantised.
  folder.Fold(graph, OpKind::kDequantize);
  backend.Rewrite(graph);
  folder.Fold(graph);
  Verify(graph, Phase::kLoaded);
  VerifyOperations(graph, /*planned=*/false);
  std::unique_ptr<Weights> weights = backend.Load(graph);
  Loaded loaded{std::move(graph), std::move(determines_shapes), std::move(weights)};
  if (inspect) inspect(loaded);
  for (Value& value : loaded.graph.values) value.initializer = nullptr;
  return loaded;
}

Partition::Partition(Loaded loaded, std::shared_ptr<Backend> backend,
                     std::shared_ptr<PlanBytes> plan_bytes, Observer observer)
    : backend_(std::move(backend)),
      observer_(std::move(observer)),
      graph_(std::move(loaded.graph)),
      determines_shapes_(std::move(loaded.determines_shapes)),
      weights_(std::move(loaded.weights)),
      plans_(std::move(plan_bytes)) {
  if (HasCache(graph_)) variable_weights_ = dynamic_cast<VariableWeights*>(weights_.get());
}

FoundPlan Partition::PlanFor(std::vector<Value> inputs, const ContentReader& read) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (determines_shapes_[i]) inputs[i].host = read(i);
  }
  const auto evaluate = [&](const Prologue& prologue) {
    return prologue.Evaluate(inputs, read, *backend_);
  };
  return plans_.Find(inputs, evaluate, [&](const std::vector<const Graph*>& recent) {
    const auto graph = std::make_shared<Graph>(graph_);
    for (size_t i = 0; i < inputs.size(); ++i) {
      Value& value = graph->values[graph->inputs[i]];
      value.shape = inputs[i].shape;
      if (determines_shapes_[i]) value.host = inputs[i].host;
    }
    Specialize(*graph, *backend_);
    if (std::optional<Planned> variable = Generalize(graph, recent, evaluate)) {
      return std::move(*variable);
    }
    if (observer_) observer_(*graph);
    return Planned{graph, weights_->Prepare(graph)};
  });
}

std::optional<Planned> Partition::Generalize(const std::shared_ptr<const Graph>& later,
                                             const std::vector<const Graph*>& recent,
                                             const PlanCache::Evaluator& evaluate) {
  if (!variable_weights_ || (pause_left_ > 0 && pause_left_--)) return {};
  for (size_t i = 0; i < std::min(recent.size(), kCandidates); ++i) {
    const Graph& earlier = *recent[i];
    Planned planned{later, nullptr};
    Graph shown;
    try {
      Prologue& prologue = planned.prologue.emplace(graph_, earlier, *later, *backend_);
      if (!evaluate(prologue)) return {};
      Samples samples = prologue.SamplesOf(graph_, earlier, *later, *backend_);
      if (observer_) shown = samples.later;
      for (ValueId id : graph_.outputs) {
        planned.outputs.emplace_back(earlier.ShapeOf(id), later->ShapeOf(id), prologue.lengths());
      }
      std::unique_ptr<VariablePlan> plan = variable_weights_->PrepareVariable(std::move(samples));
      if (plan->HasSteadyShapes()) prologue.LiftCapacities();
      planned.plan = std::move(plan);
    } catch (const Error&) {
      if (!planned.prologue) continue;
      pause_left_ = pause_;
      pause_ = 2 * pause_ + 1;
      return {};
    }
    pause_ = 0;
    if (observer_) observer_(shown);
    return planned;
  }
  return {};
}

}  // namespace epforge
