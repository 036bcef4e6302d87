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

CachedPlan::CachedPlan(Planned planned, std::shared_ptr<PlanBytes> session_bytes)
    : planned_(std::move(planned)),
      graph_bytes_(BytesOf(graph())),
      session_bytes_(std::move(session_bytes)) {
  if (prologue()) {
    for (const Length& length : prologue()->lengths()) capacities_.push_back(length.capacity);
  }
  Recount();
}

Shape CachedPlan::OutputShape(size_t index, const Variation& variation) const {
  const Shape& shape = graph().ShapeOf(graph().outputs[index]);
  return prologue() ? planned_.outputs[index].Of(shape, variation.lengths) : shape;
}

size_t CachedPlan::OutputCapacity(size_t index) const {
  const ValueId id = graph().outputs[index];
  return prologue() ? planned_.outputs[index].BytesOf(graph().values[id], capacities_)
                    : graph().BytesOf(id);
}

void CachedPlan::Run(const Variation& variation, const std::vector<Buffer>& inputs,
                     const std::vector<Buffer>& outputs, const Workers& workers) {
  if (prologue()) {
    static_cast<VariablePlan&>(*planned_.plan).RunWith(variation, inputs, outputs, workers);
  } else {
    planned_.plan->Run(inputs, outputs, workers);
  }
  Recount();
}

void CachedPlan::Recount() {
  const size_t bytes = graph_bytes_ + planned_.plan->CachedBytes();
  if (bytes != counted_) *session_bytes_ += bytes - counted_.exchange(bytes);
}

FoundPlan PlanCache::Find(const std::vector<Value>& inputs, const Evaluator& evaluate,
                          const Planner& make) {
  std::string key = KeyOf(inputs);
  // Planning is quick, and threads that want the same plan should not each make it.
  const std::lock_guard lock(mutex_);
  std::optional<Variation> variation;
  const auto found = std::find_if(plans_.begin(), plans_.end(), [&](const auto& entry) {
    const std::optional<Prologue>& prologue = entry.second->prologue();
    return prologue ? (variation = evaluate(*prologue)).has_value() : entry.first == key;
  });
  const bool is_new = found == plans_.end();
  if (!is_new) plans_.splice(plans_.begin(), plans_, found);

  // Whichever partition runs next makes room, so one whose shapes have settled gives way too.
  while (plans_.size() + is_new > (*session_bytes_ > kMaxSessionBytes ? kMinPlans : kMaxPlans)) {
    plans_.pop_back();
  }
  if (is_new) {
    std::vector<const Graph*> recent;
    for (const auto& entry : plans_) recent.push_back(&entry.second->graph());
    auto plan = std::make_shared<CachedPlan>(make(recent), session_bytes_);
    if (plan->prologue()) variation = evaluate(*plan->prologue()).value();
    plans_.emplace_front(std::move(key), std::move(plan));
  }
  return {plans_.front().second, std::move(variation).value_or(Variation())};
}

}  // namespace epforge
