// A provider's side of epforge's backend.h. Its kernels use the CPU, until they call your library.

#include "backend.h"

#include <cstring>

#include "graph/view.h"

namespace epforge {
namespace {

// By value: where each tensor is.
using Tensors = std::vector<const void*>;
using Storage = std::map<ValueId, std::vector<char>>;

void Add(const Graph& graph, const Op& op, const Tensors& tensors, void* output) {
  const auto* a = static_cast<const float*>(tensors[op.inputs[0]]);
  const auto* b = static_cast<const float*>(tensors[op.inputs[1]]);
  const View a_view = View::Broadcasting(graph.ShapeOf(op.inputs[0]), graph.ShapeOf(op.output));
  const View b_view = View::Broadcasting(graph.ShapeOf(op.inputs[1]), graph.ShapeOf(op.output));
  for (int64_t i = 0, count = graph.CountOf(op.output); i < count; ++i) {
    static_cast<float*>(output)[i] = a[a_view.Locate(i)] + b[b_view.Locate(i)];
  }
}

void Relu(const Graph& graph, const Op& op, const Tensors& tensors, void* output) {
  const auto* x = static_cast<const float*>(tensors[op.inputs[0]]);
  for (int64_t i = 0, count = graph.CountOf(op.output); i < count; ++i) {
    static_cast<float*>(output)[i] = x[i] < 0 ? 0 : x[i];
  }
}

// The core turns any operation that moves nothing into this one.
void Reshape(const Graph& graph, const Op& op, const Tensors& tensors, void* output) {
  std::memcpy(output, tensors[op.inputs[0]], graph.BytesOf(op.output));
}

struct Kernel {
  TypeSet types;
  void (*run)(const Graph&, const Op&, const Tensors&, void* output);
};

const std::map<OpKind, Kernel> kKernels = {
    {OpKind::kAdd, {DataType::kFloat, Add}},
    {OpKind::kRelu, {DataType::kFloat, Relu}},
    {OpKind::kReshape, {kAllTypes, Reshape}},
};

// One for each set of input shapes. Many threads may run it at once.
class MyPlan final : public Plan {
 public:
  MyPlan(std::shared_ptr<const Graph> graph, const Storage& weights) : graph_(std::move(graph)) {
    for (size_t id = 0; id < graph_->values.size(); ++id) {
      constants_.push_back(weights.count(id) ? weights.at(id).data() : graph_->ContentOf(id));
    }
  }

  void Run(const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs,
           const Workers&) override {
    const Graph& graph = *graph_;
    Tensors tensors = constants_;
    for (size_t i = 0; i < inputs.size(); ++i) tensors[graph.inputs[i]] = inputs[i].data;
    Storage results;
    for (const Op& op : graph.ops) {
      std::vector<char>& result = results[op.output];
      result.resize(graph.BytesOf(op.output));
      Naming(op.node, [&] { kKernels.at(op.kind).run(graph, op, tensors, result.data()); });
      tensors[op.output] = result.data();
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const size_t bytes = graph.BytesOf(graph.outputs[i]);
      if (bytes > 0) std::memcpy(outputs[i].data, tensors[graph.outputs[i]], bytes);
    }
  }

 private:
  const std::shared_ptr<const Graph> graph_;
  Tensors constants_;
};

// One for each partition. ORT frees its initializers afterwards, so they are copied.
class MyWeights final : public Weights {
 public:
  explicit MyWeights(const Graph& graph) {
    for (size_t id = 0; id < graph.values.size(); ++id) {
      const auto* bytes = static_cast<const char*>(graph.values[id].initializer);
      if (bytes) weights_[id].assign(bytes, bytes + graph.BytesOf(id));
    }
  }

  std::unique_ptr<Plan> Prepare(std::shared_ptr<const Graph> graph) override {
    return std::make_unique<MyPlan>(std::move(graph), weights_);
  }

 private:
  Storage weights_;
};

// One for each session. A node that it refuses stays on ORT's CPU provider.
class MyBackend final : public Backend {
 public:
  void Check(const Graph& graph, const Op& op) const override {
    if (!kKernels.count(op.kind)) Refuse(Cause::kOperator, "the provider has no kernel for it");
    for (ValueId id : op.inputs) {
      if (SupportedTypes(op.kind).Has(graph.TypeOf(id))) continue;
      Refuse(Cause::kType, "it is not supported for ", Name(graph.TypeOf(id)));
    }
  }

  std::unique_ptr<Weights> Load(const Graph& graph) override {
    return std::make_unique<MyWeights>(graph);
  }
};

class MyDevice final : public Device {
 public:
  DeviceInfo Info() const override { return {0, "@name@", "fp32"}; }
  DeviceMemory* Memory() override { return nullptr; }
  std::unique_ptr<Backend> CreateBackend(Options&) override {
    return std::make_unique<MyBackend>();
  }
};

}  // namespace

const Vendor kVendor{"@Name@", /*pci_id=*/0, DeviceKind::kNpu, "@NAME@_VISIBLE_DEVICES"};

std::vector<std::shared_ptr<Device>> OpenDevices() { return {std::make_shared<MyDevice>()}; }

TypeSet SupportedTypes(OpKind kind) {
  return kKernels.count(kind) ? kKernels.at(kind).types : TypeSet();
}

}  // namespace epforge
