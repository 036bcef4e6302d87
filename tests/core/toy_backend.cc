#include "toy_backend.h"

#include <cstring>

#include "exec/executor.h"
#include "ops/definition.h"

namespace epforge {
namespace {

using Packed = std::vector<void*>;

class ToyKernel final : public PreparedKernel {
 public:
  ToyKernel(const Operation& operation, const Packed& packed)
      : operation_(operation), packed_(packed) {}

  void Run(const Step& step) override {
    Graph graph = operation_.graph;
    const Op& op = operation_.op();
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      Value& value = graph.values[op.inputs[i]];
      const void* data =
          op.packed.Has(i) ? packed_[op.packed.handle] : step.addresses[op.inputs[i]];
      value.host = std::make_shared<HostTensor>(value.type, *value.shape, data);
    }
    Evaluate(graph, op);
    for (ValueId id : op.Outputs()) {
      if (graph.BytesOf(id))
        std::memcpy(step.addresses[id], graph.ContentOf(id), graph.BytesOf(id));
    }
  }

 private:
  const Operation& operation_;
  const Packed& packed_;
};

class ToyStream final : public Stream {
 public:
  ToyStream(const Packed& packed, ToyCounts& counts) : packed_(packed), counts_(counts) {}

  std::unique_ptr<PreparedKernel> Prepare(const Operation& operation) override {
    ++counts_.prepared;
    return std::make_unique<ToyKernel>(operation, packed_);
  }

 private:
  const Packed& packed_;
  ToyCounts& counts_;
};

class ToyKernels final : public Kernels {
 public:
  ToyKernels(KindSet lacking, Cause cause, ToyCounts& counts)
      : lacking_(lacking), cause_(cause), counts_(counts) {}

  MemoryRules Rules() const override { return kToyRules; }

  void Check(const Graph&, const Op& op) const override {
    if (lacking_.Has(op.kind)) Refuse(cause_, "the toy lacks ", Name(op.kind));
  }

  std::optional<Packing> PackingOf(const Graph& graph, const Op& op) const override {
    if (op.kind != OpKind::kAdd || graph.values[op.inputs[1]].weight == kNoWeight) return {};
    return Packing{1, ""};
  }

  int64_t Pack(const Graph& graph, const Op& op, const Keep& keep) override {
    packed_.push_back(keep(graph.ContentOf(op.inputs[1]), graph.BytesOf(op.inputs[1])));
    return counts_.packed++;
  }

  std::unique_ptr<Stream> CreateStream() override {
    return std::make_unique<ToyStream>(packed_, counts_);
  }

 private:
  const KindSet lacking_;
  const Cause cause_;
  ToyCounts& counts_;
  Packed packed_;
};

}  // namespace

std::shared_ptr<Backend> CreateToyBackend(KindSet lacking, Cause cause, ToyCounts& counts) {
  return CreateExecutor(CreateHostStorage(), std::make_unique<ToyKernels>(lacking, cause, counts),
                        {/*runs_at_once=*/1});
}

}  // namespace epforge
