#include "exec/executor.h"

#include "exec/packed_forms.h"
#include "exec/plan.h"
#include "graph/verify.h"
#include "ops/definition.h"

namespace epforge {
namespace {

class LoadedPartition final : public VariableWeights {
 public:
  LoadedPartition(std::shared_ptr<Session> session, const Graph& graph)
      : session_(std::move(session)), weights_(session_->weights.Load(graph)) {}

  std::unique_ptr<Plan> Prepare(std::shared_ptr<const Graph> specialized) override {
    Graph graph = *specialized;
    Finish(graph);
    return CreatePlan(*session_, weights_.addresses, std::move(graph), {});
  }

  std::unique_ptr<VariablePlan> PrepareVariable(Samples samples) override {
    Finish(samples.earlier);
    Finish(samples.later);
    Variability variability(samples);
    for (const Op& op : samples.later.ops) {
      if (!Is(op, kAliases) && variability.Varies(op)) session_->kernels->Check(samples.later, op);
    }
    return CreatePlan(*session_, weights_.addresses, std::move(samples.later),
                      std::move(variability));
  }

  PackedInputs PackedFor(const Op& op) const {
    const auto found = weights_.packed.find(op.output);
    return found == weights_.packed.end() ? op.packed : found->second;
  }

 private:
  void Finish(Graph& graph) const {
    for (Op& op : graph.ops) op.packed = PackedFor(op);
    session_->kernels->Rewrite(graph);
    Verify(graph, Phase::kPlanned);
    VerifyOperations(graph, /*planned=*/true);
  }

  const std::shared_ptr<Session> session_;
  const LoadedWeights weights_;
};

class Executor final : public Backend, public PackedForms {
 public:
  explicit Executor(std::shared_ptr<Session> session) : session_(std::move(session)) {}

  void Check(const Graph& graph, const Op& op) const override {
    if (!Is(op, kAliases)) session_->kernels->Check(graph, op);
  }

  void Rewrite(Graph& graph) const override { session_->kernels->RewriteLoaded(graph); }

  std::unique_ptr<Weights> Load(const Graph& graph) override {
    return std::make_unique<LoadedPartition>(session_, graph);
  }

  std::optional<std::string> CompiledOptions() const override {
    return session_->kernels->CompiledOptions();
  }

  std::optional<Packing> SavedPackingOf(const Graph& graph, const Op& op) const override {
    return session_->kernels->SavedPackingOf(graph, op);
  }

  PackedInputs PackedIn(const Weights& weights, const Op& op) const override {
    return static_cast<const LoadedPartition&>(weights).PackedFor(op);
  }

  void Save(const Graph& graph, const Op& op, int64_t handle,
            ArchiveWriter& archive) const override {
    session_->kernels->Save(graph, op, handle, archive);
  }

  int64_t Restore(const Graph& graph, const Op& op, ArchiveReader& archive) override {
    return session_->weights.Restore(graph, op, archive);
  }

  std::string SaveChoices(const Graph& graph) const override {
    return session_->kernels->SaveChoices(graph);
  }

  void RestoreChoices(const std::string& saved) override {
    session_->kernels->RestoreChoices(saved);
  }

  void CheckQuantized(const Graph& graph, const Op& op) const override {
    if (!Is(op, kAliases)) session_->kernels->CheckQuantized(graph, op);
  }

 private:
  const std::shared_ptr<Session> session_;
};

}  // namespace

std::unique_ptr<Backend> CreateExecutor(std::unique_ptr<Storage> storage,
                                        std::unique_ptr<Kernels> kernels,
                                        ExecutorSettings settings) {
  return std::make_unique<Executor>(
      std::make_shared<Session>(std::move(storage), std::move(kernels), settings));
}

}  // namespace epforge
