#include "exec/plan.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "exec/placement.h"
#include "graph/view.h"
#include "ops/definition.h"

namespace epforge {
namespace {

constexpr size_t kIndexCheckBytes = 2 * kIndexBoundStride;

// A kernel on the host can check its indices itself.
bool ReportsIndices(const Session& session, const Graph& graph, const Op& op) {
  return session.storage->IsOnDevice() && Is(op, kHasIndices) && !graph.values[op.inputs[1]].host;
}

// Without all that tells `op` from an equal operation. Its inputs are numbered first.
Graph Isolated(const Graph& graph, const Op& op) {
  Graph alone;
  alone.values.reserve(op.inputs.size() + op.OutputCount());
  Op& copy = alone.ops.emplace_back(op);
  copy.node.clear();
  copy.small = false;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    const Value& value = graph.values[op.inputs[i]];
    const bool shows = value.host && value.host->count() == 1 && !op.packed.Has(i);
    copy.inputs[i] = alone.AddValue({value.type, value.shape, false, shows ? value.host : nullptr});
  }
  for (size_t i = 0; i < op.OutputCount(); ++i) {
    copy.Output(i) = alone.AddValue(graph.TypeOf(op.Output(i)), graph.ShapeOf(op.Output(i)));
  }
  if (op.quantized && op.packed.count > 0) {
    QuantizedForm form{{}, op.quantized->output, op.quantized->dynamic};
    for (size_t i = 0; i < op.quantized->inputs.size(); ++i) {
      form.inputs.push_back(op.packed.Has(i) ? std::nullopt : op.quantized->inputs[i]);
    }
    copy.quantized = std::make_shared<QuantizedForm>(std::move(form));
  }
  return alone;
}

// One kernel of a plan.
struct Launch {
  const Op* op;
  // The owner of each of the values of `Isolated`, or `kNoValue` for a packed input.
  std::vector<ValueId> operands;
  bool reports_indices;
};

class ExecutablePlan final : public Plan {
 public:
  ExecutablePlan(Session& session, const std::vector<void*>& weights, Graph graph)
      : session_(session),
        graph_(std::move(graph)),
        index_checks_(
            std::count_if(graph_.ops.begin(), graph_.ops.end(),
                          [&](const Op& op) { return ReportsIndices(session, graph_, op); })),
        placement_(session, graph_, weights, index_checks_ * kIndexCheckBytes),
        id_(session.contexts.BeginPlan()) {
    for (const Op& op : graph_.ops) {
      if (Is(op, kAliases)) continue;
      Launch launch{&op, {}, ReportsIndices(session, graph_, op)};
      for (size_t i = 0; i < op.inputs.size(); ++i) {
        launch.operands.push_back(op.packed.Has(i) ? kNoValue : placement_.OwnerOf(op.inputs[i]));
      }
      for (size_t i = 0; i < op.OutputCount(); ++i) launch.operands.push_back(op.Output(i));
      launches_.push_back(std::move(launch));
    }
  }

  ~ExecutablePlan() override { session_.contexts.EndPlan(id_); }

  void Run(const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs,
           const Workers& workers) override {
    const auto binding = session_.storage->Bind();
    const ContextPool::Lease context = session_.contexts.Take();
    PreparedPlan& prepared = context->StateOf(id_);
    if (prepared.kernels.size() < launches_.size()) Prepare(*context, prepared);

    char* bounds = placement_.Enter(*context, inputs, outputs);
    const auto launch = [&] { LaunchAll(*context, prepared, bounds, workers); };
    const bool replays = prepared.capture != nullptr;
    context->RunToCompletion([&] {
      placement_.Feed(*context, inputs);
      replays ? prepared.capture->Replay() : launch();
      placement_.QueueDelivery(*context, outputs);
    });
    // A shape that comes only once would not repay the recording. That follows a real run, which
    // has grown the scratch memory to what it needs.
    const bool is_used_again = std::exchange(prepared.has_run, true);
    if (session_.capture && is_used_again && !replays && !launches_.empty()) {
      prepared.capture = context->stream().Record(launch);
    }
    if (index_checks_ > 0) CheckIndices(bounds);
    placement_.Deliver(*context, outputs);
  }

  size_t CachedBytes() const override { return cached_bytes_; }

 private:
  // After a failure it goes on where it stopped.
  void Prepare(Context& context, PreparedPlan& prepared) {
    for (size_t i = prepared.kernels.size(); i < launches_.size(); ++i) {
      const Launch& launch = launches_[i];
      size_t bytes = 0;
      prepared.kernels.push_back(Naming(launch.op->node, [&] {
        return context.Prepare({Isolated(graph_, *launch.op), launch.reports_indices}, bytes);
      }));
      cached_bytes_ += bytes;
    }
  }

  void LaunchAll(Context& context, const PreparedPlan& prepared, char* bounds,
                 const Workers& workers) const {
    for (size_t i = 0; i < launches_.size(); ++i) {
      const Launch& launch = launches_[i];
      context.operands.clear();
      for (ValueId id : launch.operands) {
        context.operands.push_back(id == kNoValue ? nullptr : context.addresses[id]);
      }
      const Step step{context.operands, context.scratch(),
                      launch.reports_indices ? bounds : nullptr, workers};
      if (launch.reports_indices) bounds += kIndexCheckBytes;
      context.scratch().BeginOperation();
      Naming(launch.op->node, [&] { prepared.kernels[i]->kernel->Run(step); });
    }
  }

  void CheckIndices(char* device_bounds) const {
    std::vector<char> bounds(index_checks_ * kIndexCheckBytes);
    session_.storage->Copy({bounds.data()}, session_.storage->At(device_bounds), bounds.size());
    const char* bound = bounds.data();
    for (const Launch& launch : launches_) {
      if (!launch.reports_indices) continue;
      const Op& op = *launch.op;
      const int64_t extent = graph_.ShapeOf(op.inputs[0])[op.As<Axis>().axis];
      for (int side = 0; side < 2; ++side, bound += kIndexBoundStride) {
        const int64_t index = HostTensor(graph_.TypeOf(op.inputs[1]), {}, bound).Get(0);
        Naming(op.node, [&] { NormalizeIndex(index, extent); });
      }
    }
  }

  Session& session_;
  const Graph graph_;
  const size_t index_checks_;
  const Placement placement_;
  const PlanId id_;
  std::vector<Launch> launches_;
  std::atomic<size_t> cached_bytes_{0};
};

}  // namespace

std::unique_ptr<Plan> CreatePlan(Session& session, const std::vector<void*>& weights, Graph graph) {
  return std::make_unique<ExecutablePlan>(session, weights, std::move(graph));
}

}  // namespace epforge
