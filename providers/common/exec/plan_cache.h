// The plans that a partition keeps for its recent shapes.
#pragma once

#include <atomic>
#include <list>
#include <mutex>

#include "backend.h"

namespace epforge {

// The bytes that all the plans of a session hold, by estimate.
using PlanBytes = std::atomic<size_t>;

class CachedPlan {
 public:
  CachedPlan(std::shared_ptr<const Graph> graph, std::unique_ptr<Plan> plan,
             std::shared_ptr<PlanBytes> session_bytes);
  ~CachedPlan() { *session_bytes_ -= counted_; }

  const Graph& graph() const { return *graph_; }
  void Run(const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs,
           const Workers& workers);

 private:
  void Recount();

  const std::shared_ptr<const Graph> graph_;
  const std::unique_ptr<Plan> plan_;
  const size_t graph_bytes_;
  const std::shared_ptr<PlanBytes> session_bytes_;
  std::atomic<size_t> counted_{0};
};

class PlanCache {
 public:
  using Planner = std::function<std::pair<std::shared_ptr<const Graph>, std::unique_ptr<Plan>>()>;

  explicit PlanCache(std::shared_ptr<PlanBytes> session_bytes)
      : session_bytes_(std::move(session_bytes)) {}

  // `inputs` have their shapes, and those that determine other shapes their contents.
  std::shared_ptr<CachedPlan> Find(const std::vector<Value>& inputs, const Planner& make);

 private:
  const std::shared_ptr<PlanBytes> session_bytes_;
  std::mutex mutex_;
  // By key. The most recently used comes first.
  std::list<std::pair<std::string, std::shared_ptr<CachedPlan>>> plans_;
};

}  // namespace epforge
