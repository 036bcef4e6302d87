#include "stream.h"

#include "kernels/registry.h"
#include "ops/cache.h"

namespace epforge::xnnpack {
namespace {

// About what XNNPACK keeps for a node, its tensors and its runtime.
constexpr size_t kNodeBytes = 6144;

// At most what XNNPACK's node keeps, to find the input of each tap.
size_t PointerBytes(const Lowering& lowering) {
  const auto* window = std::get_if<Window>(&lowering.op.attributes);
  if (!window) return 0;
  const Shape& output = lowering.OutputShape();
  return ElementCount(output, 1, output.size() - 1) * ElementCount(window->kernel) * sizeof(void*);
}

// A loop of ours, or a runtime of XNNPACK's.
class LoweredKernel final : public PreparedKernel {
 public:
  LoweredKernel(Lowering lowering, Threads& threads, PrivatePool* pool)
      : lowering_(std::move(lowering)), threads_(threads), pool_(pool) {
    KernelRegistration::Of(lowering_.op.kind).lower(lowering_);
    if (!lowering_.define) return;
    Subgraph subgraph(lowering_.graph.values.size());
    lowering_.define(subgraph);
    runtime_.emplace(std::move(subgraph).Compile(threads));
    lowering_.scratch_bytes = runtime_->ScratchBytes();
  }

  void Run(const Step& step) override {
    threads_.Use(pool_ ? pool_->workers() : step.workers);
    const size_t bytes = lowering_.scratch_for
                             ? lowering_.scratch_for(BucketOf(LongestOf(*step.spans)))
                             : lowering_.scratch_bytes;
    char* scratch = static_cast<char*>(step.scratch.Take(bytes));
    if (runtime_) return runtime_->Run(step.addresses, scratch);
    lowering_.run({step.addresses, threads_, scratch, step.spans});
  }

  size_t HeldBytes() const override { return runtime_ ? kNodeBytes + PointerBytes(lowering_) : 0; }

 private:
  Lowering lowering_;
  Threads& threads_;
  PrivatePool* const pool_;
  std::optional<Runtime> runtime_;
};

class HostStream final : public Stream {
 public:
  HostStream(const Layers& layers, PrivatePool* pool, size_t threads)
      : layers_(layers), pool_(pool), threads_(threads) {}

  std::unique_ptr<PreparedKernel> Prepare(const Operation& operation) override {
    const Op& op = operation.op();
    return std::make_unique<LoweredKernel>(
        Lowering{operation.graph, op, LayerOf(layers_, op), threads_.count()}, threads_, pool_);
  }

 private:
  const Layers& layers_;
  PrivatePool* const pool_;
  Threads threads_;
};

}  // namespace

std::unique_ptr<Stream> CreateStream(const Layers& layers, PrivatePool* pool, size_t threads) {
  return std::make_unique<HostStream>(layers, pool, threads);
}

}  // namespace epforge::xnnpack
