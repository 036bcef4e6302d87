#pragma once

#include "exec/plan_cache.h"
#include "passes/constants.h"

namespace epforge {

// A graph that a backend has loaded, with a plan for each recent set of shapes.
class Partition {
 public:
  // It is shown the graph of each new plan, before the backend's own passes.
  using Observer = std::function<void(const Graph&)>;

  // `graph` is as it was imported. Its constants' contents need only last for this call.
  Partition(Graph graph, std::shared_ptr<Backend> backend, std::shared_ptr<PlanBytes> plan_bytes,
            WeightNumbering numbering, Observer observer = {});

  const Graph& graph() const { return graph_; }
  // Whether a plan depends on this input's content, and not only on its shape.
  bool DeterminesShapes(size_t input) const { return determines_shapes_[input]; }

  // `inputs` have their shapes, and those that determine other shapes their contents.
  std::shared_ptr<CachedPlan> PlanFor(const std::vector<Value>& inputs);

 private:
  const std::shared_ptr<Backend> backend_;
  const Observer observer_;
  Graph graph_;
  std::vector<bool> determines_shapes_;
  std::unique_ptr<Weights> weights_;
  PlanCache plans_;
};

}  // namespace epforge
