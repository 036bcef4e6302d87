// The plans that a partition keeps for its recent shapes.
#pragma once

#include <atomic>
#include <list>
#include <mutex>

#include "exec/prologue.h"

namespace epforge {

// The bytes that all the plans of a session hold, by estimate.
using PlanBytes = std::atomic<size_t>;

// A plan, with what tells the runs that it serves.
struct Planned {
  // Specialised for the run that it was made in.
  std::shared_ptr<const Graph> graph;
  std::unique_ptr<Plan> plan;
  // The rest is only for a `VariablePlan`.
  std::optional<Prologue> prologue = {};
  std::vector<Stretch> outputs = {};
};

class CachedPlan {
 public:
  CachedPlan(Planned planned, std::shared_ptr<PlanBytes> session_bytes);
  ~CachedPlan() { *session_bytes_ -= counted_; }

  const Graph& graph() const { return *planned_.graph; }
  const std::optional<Prologue>& prologue() const { return planned_.prologue; }

  Shape OutputShape(size_t index, const Variation& variation) const;
  // The most that the output needs in any run of this plan.
  size_t OutputCapacity(size_t index) const;
  void Run(const Variation& variation, const std::vector<Buffer>& inputs,
           const std::vector<Buffer>& outputs, const Workers& workers);

 private:
  void Recount();

  const Planned planned_;
  Shape capacities_;
  const size_t graph_bytes_;
  const std::shared_ptr<PlanBytes> session_bytes_;
  std::atomic<size_t> counted_{0};
};

struct FoundPlan {
  std::shared_ptr<CachedPlan> plan;
  Variation variation;
};

class PlanCache {
 public:
  // It is shown the graphs of the plans that are kept, the most recently used first.
  using Planner = std::function<Planned(const std::vector<const Graph*>& recent)>;
  using Evaluator = std::function<std::optional<Variation>(const Prologue&)>;

  explicit PlanCache(std::shared_ptr<PlanBytes> session_bytes)
      : session_bytes_(std::move(session_bytes)) {}

  // `inputs` have their shapes, and those that determine other shapes their contents.
  FoundPlan Find(const std::vector<Value>& inputs, const Evaluator& evaluate, const Planner& make);

 private:
  const std::shared_ptr<PlanBytes> session_bytes_;
  std::mutex mutex_;
  // By key. The most recently used comes first.
  std::list<std::pair<std::string, std::shared_ptr<CachedPlan>>> plans_;
};

}  // namespace epforge
