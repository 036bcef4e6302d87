#pragma once

#include "exec/plan_cache.h"
#include "passes/constants.h"

namespace epforge {

// A graph after the passes that need no shapes, with what its backend has made of it.
struct Loaded {
  Graph graph;
  // For each input, whether plans depend on its content.
  std::vector<bool> determines_shapes;
  std::unique_ptr<Weights> weights;
};

// `graph` is as it was imported. Its constants' contents need only last for this call. `inspect` is
// shown the result while those are at hand.
Loaded Load(Graph graph, Backend& backend, WeightNumbering numbering,
            const std::function<void(const Loaded&)>& inspect = {});

// A graph that a backend has loaded, with a plan for each recent set of shapes. A decoder's steps
// share a variable plan.
class Partition {
 public:
  // It is shown the graph of each new plan, before the backend's own passes.
  using Observer = std::function<void(const Graph&)>;

  Partition(Loaded loaded, std::shared_ptr<Backend> backend, std::shared_ptr<PlanBytes> plan_bytes,
            Observer observer = {});

  const Graph& graph() const { return graph_; }

  // `inputs` have their shapes. `read` is asked only for the contents that a plan depends on.
  FoundPlan PlanFor(std::vector<Value> inputs, const ContentReader& read);

 private:
  std::optional<Planned> Generalize(const std::shared_ptr<const Graph>& later,
                                    const std::vector<const Graph*>& recent,
                                    const PlanCache::Evaluator& evaluate);

  const std::shared_ptr<Backend> backend_;
  const Observer observer_;
  const Graph graph_;
  const std::vector<bool> determines_shapes_;
  const std::unique_ptr<Weights> weights_;
  // The same, if the partition has a cache and the backend has variable plans.
  VariableWeights* variable_weights_ = nullptr;
  // An attempt that fails late doubles the pause before the next. The cache's lock guards these.
  size_t pause_ = 0;
  size_t pause_left_ = 0;
  PlanCache plans_;
};

}  // namespace epforge
