#include "plan.h"

#include "kernels/registry.h"

namespace epforge::xnnpack {
namespace {

// A step of our own, or all the XNNPACK nodes between two such.
struct Stage {
  std::vector<Lowering> parts;

  bool IsSubgraph() const { return parts[0].define != nullptr; }
  const std::string& Label() const { return parts.back().op.node; }
};

// XNNPACK's runtimes hold a run's state, so each of several runs at once needs its own.
struct Instance {
  // Null until it is made.
  std::unique_ptr<Threads> threads;
  std::vector<Runtime> runtimes;
  size_t scratch_bytes = 0;
};

// About what XNNPACK keeps for a node and its tensors.
constexpr size_t kNodeBytes = 4096;

// At most what XNNPACK's node keeps, to find the input of each tap.
size_t PointerBytes(const Lowering& lowering) {
  const auto* window = std::get_if<Window>(&lowering.op.attributes);
  if (!window) return 0;
  const Shape& output = lowering.OutputShape();
  return ElementCount(output, 1, output.size() - 1) * ElementCount(window->kernel) * sizeof(void*);
}

// The arena holds the values, then the scratch memory.
class XnnpackPlan final : public Plan {
 public:
  XnnpackPlan(Session& session, Graph graph, const Layers& layers, const Constants& constants)
      : session_(session), graph_(std::move(graph)), placement_(graph_, constants) {
    for (const Op& op : graph_.ops) {
      if (op.kind == OpKind::kReshape) continue;
      Lowering lowering{graph_, op, LayerOf(layers, op), session.threads};
      Naming(op.node, [&] { Lower(lowering); });
      scratch_bytes_ = std::max(scratch_bytes_, lowering.scratch_bytes);
      const bool joins = lowering.define && !stages_.empty() && stages_.back().IsSubgraph();
      if (!joins) stages_.emplace_back();
      stages_.back().parts.push_back(std::move(lowering));
    }
  }

  void Run(const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs,
           const Workers& workers) override {
    const auto arena = session_.arenas.Take();
    const auto instance = instances_.Take();
    if (!instance->threads) *instance = Instantiate();
    instance->threads->Use(session_.pool ? session_.pool->workers() : workers);
    const size_t arena_bytes = placement_.arena_bytes() + instance->scratch_bytes;
    if (!arena->data() || arena->size() < arena_bytes) {
      *arena = {};
      // With room to spare, as a cache of keys and values grows a little in each run.
      *arena = Bytes(arena_bytes + arena_bytes / 8);
    }

    const std::vector<void*> addresses = placement_.Enter(arena->data(), inputs, outputs);
    const Frame frame{addresses, *instance->threads, arena->data() + placement_.arena_bytes()};
    auto runtime = instance->runtimes.begin();
    for (const Stage& stage : stages_) {
      Naming(stage.Label(), [&] {
        stage.IsSubgraph() ? runtime++->Run(addresses, frame.scratch) : stage.parts[0].run(frame);
      });
    }
    placement_.Leave(addresses, outputs);
  }

  size_t CachedBytes() const override { return cached_bytes_; }

 private:
  static void Lower(Lowering& lowering) {
    const Kernel* kernel = KernelRegistration::Find(lowering.op.kind);
    if (!kernel) Fail("the provider has no kernel for ", Name(lowering.op.kind));
    kernel->lower(lowering);
  }

  Instance Instantiate() {
    Instance instance{std::make_unique<Threads>(session_.threads), {}, scratch_bytes_};
    size_t bytes = 0;
    for (const Stage& stage : stages_) {
      if (!stage.IsSubgraph()) continue;
      size_t operands = 0;
      for (const Lowering& part : stage.parts) operands += part.op.inputs.size() + 1;
      for (const Lowering& part : stage.parts) bytes += kNodeBytes + PointerBytes(part);
      Subgraph subgraph(operands);
      for (const Lowering& part : stage.parts) Naming(part.op.node, [&] { part.define(subgraph); });
      instance.runtimes.push_back(
          Naming(stage.Label(), [&] { return std::move(subgraph).Compile(*instance.threads); }));
      instance.scratch_bytes =
          std::max(instance.scratch_bytes, instance.runtimes.back().ScratchBytes());
    }
    cached_bytes_ += bytes;
    return instance;
  }

  Session& session_;
  const Graph graph_;
  const Placement placement_;
  // The arenas bound their number.
  LeasePool<Instance> instances_{SIZE_MAX};
  std::vector<Stage> stages_;
  size_t scratch_bytes_ = 0;
  std::atomic<size_t> cached_bytes_{0};
};

}  // namespace

const Layer* LayerOf(const Layers& layers, const Op& op) {
  const auto found = op.inputs.size() > 1 ? layers.find(op.inputs[1]) : layers.end();
  return found == layers.end() ? nullptr : found->second;
}

std::unique_ptr<Plan> CreatePlan(Session& session, Graph graph, const Layers& layers,
                                 const Constants& constants) {
  return std::make_unique<XnnpackPlan>(session, std::move(graph), layers, constants);
}

}  // namespace epforge::xnnpack
