#include "exec/plan_cache.h"

#include <algorithm>

namespace epforge {
namespace {

constexpr size_t kMaxPlans = 32;
constexpr size_t kMaxSessionBytes = size_t{128} << 20;
// Whatever they cost, so that two sizes can take turns.
constexpr size_t kMinPlans = 2;

std::string KeyOf(const std::vector<Value>& inputs) {
  std::string key;
  for (const Value& input : inputs) {
    Append(key, *input.shape);
    if (input.host) key.append(input.host->bytes().begin(), input.host->bytes().end());
  }
  return key;
}

// A backend keeps its own copy of the graph, and of the tables that were computed for it.
size_t BytesOf(const Graph& graph) {
  constexpr size_t kShapeBytes = 48;
  size_t bytes = graph.ops.size() * (sizeof(Op) + 4 * kShapeBytes);
  for (const Value& value : graph.values) {
    bytes += sizeof(Value) + kShapeBytes;
    if (value.host && value.weight == kNoWeight) bytes += value.host->bytes().size();
  }
  return 2 * bytes;
}

}  // namespace

CachedPlan::CachedPlan(std::shared_ptr<const Graph> graph, std::unique_ptr<Plan> plan,
                       std::shared_ptr<PlanBytes> session_bytes)
    : graph_(std::move(graph)),
      plan_(std::move(plan)),
      graph_bytes_(BytesOf(*graph_)),
      session_bytes_(std::move(session_bytes)) {
  Recount();
}

void CachedPlan::Run(const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs,
                     const Workers& workers) {
  plan_->Run(inputs, outputs, workers);
  Recount();
}

void CachedPlan::Recount() {
  const size_t bytes = graph_bytes_ + plan_->CachedBytes();
  if (bytes != counted_) *session_bytes_ += bytes - counted_.exchange(bytes);
}

std::shared_ptr<CachedPlan> PlanCache::Find(const std::vector<Value>& inputs, const Planner& make) {
  std::string key = KeyOf(inputs);
  // Planning is quick, and threads that want the same plan should not each make it.
  const std::lock_guard lock(mutex_);
  const auto matches = [&](const auto& entry) { return entry.first == key; };
  const auto found = std::find_if(plans_.begin(), plans_.end(), matches);
  const bool is_new = found == plans_.end();
  if (!is_new) plans_.splice(plans_.begin(), plans_, found);

  // Whichever partition runs next makes room, so one whose shapes have settled gives way too.
  while (plans_.size() + is_new > (*session_bytes_ > kMaxSessionBytes ? kMinPlans : kMaxPlans)) {
    plans_.pop_back();
  }
  if (is_new) {
    auto [graph, plan] = make();
    plans_.emplace_front(std::move(key), std::make_shared<CachedPlan>(
                                             std::move(graph), std::move(plan), session_bytes_));
  }
  return plans_.front().second;
}

}  // namespace epforge
