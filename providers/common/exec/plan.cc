#include "exec/plan.h"

#include <utility>

#include "exec/launches.h"
#include "exec/timing.h"

namespace epforge {
namespace {

class ExecutablePlan final : public VariablePlan {
 public:
  ExecutablePlan(Session& session, const std::vector<void*>& weights, Graph graph,
                 Variability variability)
      : session_(session),
        graph_(std::move(graph)),
        variability_(std::move(variability)),
        launches_(session, graph_, variability_),
        placement_(session, graph_, variability_, weights, launches_.BoundsBytes()),
        id_(session.contexts.BeginPlan()) {}

  ~ExecutablePlan() override { session_.contexts.EndPlan(id_); }

  void Run(const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs,
           const Workers& workers) override {
    RunWith({}, inputs, outputs, workers);
  }

  void RunWith(const Variation& variation, const std::vector<Buffer>& inputs,
               const std::vector<Buffer>& outputs, const Workers& workers) override {
    const auto binding = session_.storage->Bind();
    const ContextPool::Lease context = session_.contexts.Take();
    PreparedPlan& prepared = context->StateOf(id_);
    launches_.Prepare(*context, prepared, variation.lengths, cached_bytes_);
    // Shapes that come only once would not repay it.
    if (prepared.has_run && !std::exchange(prepared.is_tuned, true)) {
      launches_.Tune(*context, prepared, workers);
    }

    char* bounds = placement_.Enter(*context, variation, inputs, outputs);
    // A setting that comes only once would not repay the recording. That follows a real run, which
    // has grown the scratch memory to what it needs.
    const bool is_timed = Timing::Keeper() != nullptr;
    const bool is_used_again = !is_timed && IsSettingAgain(*context, prepared, variation);
    const auto launch = [&] {
      const Step step{context->operands, context->scratch(), bounds, workers,
                      nullptr,           is_used_again};
      launches_.Run(*context, prepared, placement_, variation, step);
    };
    const bool replays = !is_timed && prepared.capture != nullptr;
    std::vector<char> seen(launches_.BoundsBytes());
    const Buffer reported = session_.storage->At(bounds);
    bool has_seen = seen.empty();
    context->RunToCompletion([&] {
      placement_.Feed(*context);
      replays ? prepared.capture->Replay() : launch();
      has_seen = has_seen || context->stream().QueueTransfer({seen.data()}, reported, seen.size());
      placement_.QueueDelivery(*context, outputs);
    });
    prepared.has_run = true;
    if (is_used_again && !replays && !launches_.IsEmpty()) {
      prepared.capture = context->stream().Record(launch);
    }
    if (!has_seen) session_.storage->Copy({seen.data()}, reported, seen.size());
    launches_.CheckIndices(seen.data(), variation.lengths);
    placement_.Deliver(*context, outputs);
  }

  bool HasSteadyShapes() const override { return !variability_.Varies(); }
  size_t CachedBytes() const override { return cached_bytes_; }

 private:
  // A capture holds the addresses of the caches, and serves one bucket of their lengths. This drops
  // one that was made for another setting. False if the run cannot be captured.
  bool IsSettingAgain(Context& context, PreparedPlan& prepared, const Variation& variation) const {
    if (!placement_.MayBeCaptured()) return false;
    const uint64_t buckets = launches_.BucketsOf(variation);
    const bool has_same_caches = placement_.HasSameCaches(context, prepared.caches);
    const bool is_again = std::exchange(prepared.buckets, buckets) == buckets && has_same_caches;
    if (!is_again) prepared.capture.reset();
    return is_again && prepared.has_run;
  }

  Session& session_;
  const Graph graph_;
  const Variability variability_;
  const Launches launches_;
  const Placement placement_;
  const PlanId id_;
  std::atomic<size_t> cached_bytes_{0};
};

}  // namespace

std::unique_ptr<VariablePlan> CreatePlan(Session& session, const std::vector<void*>& weights,
                                         Graph graph, Variability variability) {
  return std::make_unique<ExecutablePlan>(session, weights, std::move(graph),
                                          std::move(variability));
}

}  // namespace epforge
