#include "ort/partition.h"

#include <unistd.h>

#include <atomic>

#include "import/import_node.h"
#include "ort/memory.h"
#include "ort/report.h"
#include "passes/host.h"
#include "passes/specialize.h"

namespace epforge {
namespace {

class SessionWorkers final : public Workers {
 public:
  explicit SessionWorkers(const OrtKernelContext* context) : context_(context) {}

  void Run(size_t count, Task task, void* data) const override {
    // Without batches, a thread takes the next index whenever it is free.
    Check(Ort().KernelContext_ParallelFor(context_, task, count, /*num_batch=*/0, data));
  }

 private:
  const OrtKernelContext* const context_;
};

void Dump(const Graph& graph) {
  static std::atomic<int> count;
  const std::string path = Text("epforge_", getpid(), "_", ++count, ".txt");
  Naming("The provider option dump_graphs", [&] { WriteFile(path, Describe(graph)); });
}

}  // namespace

Partition::Partition(Model model, const OrtNode* fused_node, std::shared_ptr<Device> device,
                     std::shared_ptr<Backend> backend, std::shared_ptr<PlanBytes> plan_bytes,
                     bool dumps_plans)
    : OrtNodeComputeInfo{},
      device_(std::move(device)),
      device_id_(device_->Info().id),
      backend_(std::move(backend)),
      dumps_plans_(dumps_plans),
      plans_(std::move(plan_bytes)) {
  ort_version_supported = kOrtVersion;
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    Partition& partition = *static_cast<Partition*>(self);
    return Guard([&] { Naming(partition.label_, [&] { partition.Run(context); }); });
  };

  label_ = Text("In the partition that ends with ", model.nodes.back().Label());
  for (const auto* input : InputsOf(fused_node)) model.graph.inputs.push_back(model.IdOf(input));
  graph_ = std::move(model.graph);
  // A constant that ORT passes in needs no copy, unless it is the model's in place of the caller's.
  for (ValueId id : graph_.inputs) {
    if (!device_->Memory() || !model.replaced.count(id)) graph_.values[id].initializer = nullptr;
  }
  for (const Node& node : model.nodes) Naming(node.Label(), [&] { ImportNode(node, graph_); });
  determines_shapes_ = PlaceOnHost(graph_, *backend_);
  weights_ = Naming(label_, [&] { return backend_->Load(graph_); });
  for (Value& value : graph_.values) value.initializer = nullptr;
}

void Partition::Run(OrtKernelContext* context) {
  std::vector<Value> values(graph_.inputs.size());
  std::vector<Buffer> inputs;
  for (size_t i = 0; i < values.size(); ++i) {
    const auto* input = Get<const OrtValue*>(Ort().KernelContext_GetInput, context, i);
    const TensorView view = ViewOf(input);
    if (const DataType declared = graph_.TypeOf(graph_.inputs[i]); view.type != declared) {
      Fail("an input has another type than the model's ", Name(declared));
    }
    inputs.push_back(BufferOf(input, device_id_));
    values[i].shape = view.shape;
    if (!determines_shapes_[i]) continue;
    HostTensor content(view.type, view.shape, inputs[i].on_device ? nullptr : view.data);
    if (inputs[i].on_device) {
      device_->Memory()->Copy({content.data(), false}, inputs[i], content.bytes().size());
    }
    values[i].host = std::make_shared<HostTensor>(std::move(content));
  }

  const std::shared_ptr<CachedPlan> plan = plans_.Find(values, [&] {
    const std::shared_ptr<const Graph> graph = Specialized(values);
    return std::pair(graph, weights_->Prepare(graph));
  });
  std::vector<Buffer> outputs;
  for (size_t i = 0; i < graph_.outputs.size(); ++i) {
    const Shape& shape = plan->graph().ShapeOf(graph_.outputs[i]);
    const auto* output =
        Get<OrtValue*>(Ort().KernelContext_GetOutput, context, i, shape.data(), shape.size());
    outputs.push_back(BufferOf(output, device_id_));
  }
  plan->Run(inputs, outputs, SessionWorkers(context));
}

std::shared_ptr<const Graph> Partition::Specialized(const std::vector<Value>& inputs) const {
  auto graph = std::make_shared<Graph>(graph_);
  for (size_t i = 0; i < inputs.size(); ++i) {
    Value& value = graph->values[graph->inputs[i]];
    value.shape = inputs[i].shape;
    if (determines_shapes_[i]) value.host = inputs[i].host;
  }
  Specialize(*graph, *backend_);
  if (dumps_plans_) Dump(*graph);
  return graph;
}

}  // namespace epforge
