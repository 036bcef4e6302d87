#include "ort/fused_node.h"

#include <unistd.h>

#include <atomic>

#include "graph/text.h"
#include "import/import_node.h"
#include "ort/memory.h"
#include "ort/profiler.h"
#include "ort/report.h"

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
  Naming("The provider option dump_graphs", [&] { WriteFile(path, Print(graph)); });
}

}  // namespace

FittedPartition LoadNodes(Model model, const OrtNode* node, Device& device, Backend& backend,
                          WeightNumbering numbering, const Inspector& inspect) {
  FittedPartition fitted{
      Text("In the partition that ends with ", model.nodes.back().Label()), {}, {}};
  Graph& graph = model.graph;
  for (const auto* input : InputsOf(node)) {
    fitted.slots.push_back(graph.inputs.size());
    graph.inputs.push_back(model.IdOf(input));
  }
  // A constant that ORT passes in needs no copy, unless it is the model's in place of the caller's.
  for (ValueId id : graph.inputs) {
    if (!device.Memory() || !model.replaced.count(id)) graph.values[id].initializer = nullptr;
  }
  for (const Node& each : model.nodes) Naming(each.Label(), [&] { ImportNode(each, graph); });
  fitted.loaded = Naming(fitted.label, [&] {
    return Load(std::move(graph), backend, std::move(numbering),
                [&](const Loaded& loaded) { inspect(fitted.label, loaded); });
  });
  return fitted;
}

FusedNode::FusedNode(FittedPartition partition, std::shared_ptr<Device> device,
                     std::shared_ptr<Backend> backend, std::shared_ptr<PlanBytes> plan_bytes,
                     bool dumps_plans)
    : OrtNodeComputeInfo{},
      device_(std::move(device)),
      device_id_(device_->Info().id),
      backend_(*backend),
      label_(std::move(partition.label)),
      slots_(std::move(partition.slots)),
      partition_(std::move(partition.loaded), std::move(backend), std::move(plan_bytes),
                 dumps_plans ? Dump : Partition::Observer()) {
  ort_version_supported = kOrtVersion;
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    FusedNode& fused = *static_cast<FusedNode*>(self);
    return Guard([&] { Naming(fused.label_, [&] { fused.Run(context); }); });
  };
}

void FusedNode::Run(OrtKernelContext* context) {
  const Graph& graph = partition_.graph();
  const auto input_at = [&](size_t i) {
    return Get<const OrtValue*>(Ort().KernelContext_GetInput, context, slots_[i]);
  };
  std::vector<Value> values(graph.inputs.size());
  std::vector<Buffer> inputs;
  for (size_t i = 0; i < values.size(); ++i) {
    const OrtValue* input = input_at(i);
    const TensorView view = ViewOf(input);
    if (const DataType declared = graph.TypeOf(graph.inputs[i]); view.type != declared) {
      Fail("an input has another type than the model's ", Name(declared));
    }
    inputs.push_back(BufferOf(input, device_id_));
    values[i].shape = view.shape;
  }
  const auto read = [&](size_t i) {
    const TensorView view = ViewOf(input_at(i));
    HostTensor content(view.type, view.shape, inputs[i].on_device ? nullptr : view.data);
    if (inputs[i].on_device) {
      device_->Memory()->Copy({content.data(), false}, inputs[i], content.bytes().size());
    }
    return std::make_shared<const HostTensor>(std::move(content));
  };

  const auto [plan, variation] = partition_.PlanFor(std::move(values), read);
  std::vector<Buffer> outputs;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const Shape shape = plan->OutputShape(i, variation);
    const Reservation reservation(plan->OutputCapacity(i));
    const auto* output =
        Get<OrtValue*>(Ort().KernelContext_GetOutput, context, i, shape.data(), shape.size());
    outputs.push_back(BufferOf(output, device_id_));
  }
  const std::shared_ptr<Timekeeper> keeper = TimekeeperFor(backend_);
  const Timing timing(keeper.get());
  plan->Run(variation, inputs, outputs, SessionWorkers(context));
}

}  // namespace epforge
