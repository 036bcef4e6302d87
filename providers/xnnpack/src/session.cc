// The provider's side of kernel.h.

#include "session.h"

#include "exec/executor.h"
#include "graph/text.h"
#include "kernels/registry.h"
#include "layers/blocks.h"
#include "ops/blocks.h"
#include "passes/folding.h"
#include "passes/layout.h"
#include "quantized.h"
#include "sharing.h"
#include "stream.h"

namespace epforge::xnnpack {
namespace {

// Each run has an arena of its own, and more runs than cores gain nothing.
constexpr size_t kMinRunsAtOnce = 4;

// Their kernels read nothing behind a tensor.
constexpr KindSet kExactReaders{OpKind::kAppend, OpKind::kCausalAttention, OpKind::kRmsNorm,
                                OpKind::kRotary, OpKind::kConcat,          OpKind::kExpand,
                                OpKind::kFlip,   OpKind::kGather,          OpKind::kPad,
                                OpKind::kSlice};

class XnnpackKernels final : public Kernels {
 public:
  XnnpackKernels(size_t private_threads, bool winograd)
      : winograd_(winograd),
        pool_(private_threads ? std::make_unique<PrivatePool>(private_threads) : nullptr),
        threads_(private_threads ? private_threads : CoreCount()) {}

  MemoryRules Rules() const override { return {kHostAlignment, XNN_EXTRA_BYTES, 1}; }

  void Check(const Graph& graph, const Op& op) const override {
    const Kernel& kernel = KernelRegistration::Require(graph, op);
    if (kernel.check) kernel.check(graph, op);
  }

  void RewriteLoaded(Graph& graph) const override {
    Fold(graph, [&](const Graph&, const Op& op) { return CanFold(graph, op, winograd_); });
    AddBiasesApart(graph);
  }

  std::optional<Packing> PackingOf(const Graph& graph, const Op& op) const override {
    const int64_t constants = op.inputs.size() - 1;
    if (op.kind == OpKind::kBlockMatMul) return Packing{constants, FormOfBlocks(graph, op)};
    if (!IsLayer(graph, op)) return {};
    return Packing{constants, PackedFormOf(graph, op)};
  }

  int64_t Pack(const Graph& graph, const Op& op, const Keep&) override {
    const void* bias = op.inputs.size() > 2 ? graph.ContentOf(op.inputs[2]) : nullptr;
    layers_.push_back(op.kind == OpKind::kBlockMatMul
                          ? CreateBlockLayer(graph, op, slabs_)
                          : CreateLayer(graph, op, graph.ContentOf(op.inputs[1]), bias, winograd_));
    return layers_.size() - 1;
  }

  std::optional<std::string> CompiledOptions() const override {
    return Text("winograd=", winograd_);
  }

  std::optional<Packing> SavedPackingOf(const Graph& graph, const Op& op) const override {
    const int64_t constants = op.inputs.size() - 1;
    if (op.packed.count > 0 && op.packed.count != constants) return {};
    if (op.kind == OpKind::kBlockMatMul) return Packing{constants, Print(op.attributes)};
    if (!HasFormOfLayer(graph, op)) return {};
    return Packing{constants, FormOfLayer(graph, op)};
  }

  void Save(const Graph&, const Op&, int64_t handle, ArchiveWriter& archive) const override {
    layers_[handle]->Save(archive);
  }

  int64_t Restore(const Graph& graph, const Op& op, ArchiveReader& archive, const Keep&) override {
    layers_.push_back(op.kind == OpKind::kBlockMatMul
                          ? RestoreBlockLayer(graph, op, slabs_, archive)
                          : RestoreLayer(graph, op, archive));
    return layers_.size() - 1;
  }

  void CheckQuantized(const Graph& graph, const Op& op) const override {
    KernelRegistration::Of(op.kind);
    const auto* window = std::get_if<Window>(&op.attributes);
    const bool is_planar = !window || window->kernel.size() == 1 || window->kernel.size() == 2;
    if (!is_planar || (op.packed.count == 0 && !CanFold(graph, op, /*winograd=*/false))) {
      Refuse(Cause::kType, "it is not supported on quantised values");
    }
  }

  void Rewrite(Graph& graph) const override {
    ToSigned(graph);
    FuseEpilogues(graph, [&](const Graph&, const Op& op) { return TakesEpilogue(graph, op); });
    ToChannelsLast(graph);
  }

  bool ReadsPastEnd(const Graph&, const Op& op, ValueId id) const override {
    if (op.kind == OpKind::kAttention) return id == op.inputs[0];
    // A pool makes several passes over its output, and loads the end of a row as a whole vector.
    return id == op.output ? op.kind == OpKind::kMaxPool : !kExactReaders.Has(op.kind);
  }

  std::unique_ptr<Stream> CreateStream() override {
    return xnnpack::CreateStream(layers_, pool_.get(), threads_);
  }

 private:
  bool TakesEpilogue(const Graph& graph, const Op& op) const {
    if (op.kind == OpKind::kBlockMatMul) return false;
    if (const Layer* layer = LayerOf(layers_, op)) {
      // Any bias was packed with its weights, so it takes no new one.
      return op.packed.Has(op.OperandCount() - 1) &&
             (!op.epilogue.residual || layer->TakesResidual());
    }
    const auto whole = [&](ValueId id) { return graph.ShapeOf(id) == graph.ShapeOf(op.output); };
    return op.kind == OpKind::kAdd && !op.epilogue.residual &&
           std::all_of(op.inputs.begin(), op.inputs.end(), whole);
  }

  const bool winograd_;
  const std::unique_ptr<PrivatePool> pool_;
  const size_t threads_;
  Slabs slabs_;
  Layers layers_;
};

}  // namespace

std::unique_ptr<Backend> CreateSession(size_t private_threads, bool winograd) {
  return CreateExecutor(CreateHostStorage(),
                        std::make_unique<XnnpackKernels>(private_threads, winograd),
                        {std::max(CoreCount(), kMinRunsAtOnce)});
}

}  // namespace epforge::xnnpack
