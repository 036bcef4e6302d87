#include "partition.h"

#include <utility>

#include "layers/weights.h"
#include "passes/folding.h"
#include "passes/layout.h"
#include "plan.h"
#include "quantized.h"

namespace epforge::xnnpack {
namespace {

bool TakesEpilogue(const Graph& graph, const Op& op, const Layers& layers) {
  if (const Layer* layer = LayerOf(layers, op)) {
    // Its bias was packed with its weights.
    return op.OperandCount() == 2 && (!op.epilogue.residual || layer->TakesResidual());
  }
  const auto whole = [&](ValueId id) { return graph.ShapeOf(id) == graph.ShapeOf(op.output); };
  return op.kind == OpKind::kAdd && !op.epilogue.residual &&
         std::all_of(op.inputs.begin(), op.inputs.end(), whole);
}

// XNNPACK packs a bias with its weights, so readers with different biases would each need a copy.
// On integers the bias must be in the sum before that is rounded.
bool AddsBiasApart(const Graph& graph, const Op& layer) {
  return layer.inputs.size() > 2 && graph.values[layer.inputs[1]].has_several_readers &&
         !(layer.quantized && layer.quantized->output);
}

// In a shape that broadcasts to the layer's output.
HostTensor BiasOf(const Graph& graph, const Op& layer) {
  const std::vector<double> bias =
      LayerWeights(graph, layer, nullptr, graph.ContentOf(layer.inputs[2])).Bias();
  const auto* window = std::get_if<Window>(&layer.attributes);
  Shape shape(1 + (window ? window->kernel.size() : 0), 1);
  shape[0] = bias.size();
  return HostTensor::Of(DataType::kFloat, shape, {bias.begin(), bias.end()});
}

void AppendAdd(Graph& graph, const HostTensor& bias) {
  Op& layer = graph.ops.back();
  Op add;
  add.node = layer.node;
  add.output = layer.output;
  layer.output = graph.AddValue({DataType::kFloat, graph.ShapeOf(add.output), false, nullptr});
  add.Become(OpKind::kAdd, {layer.output, graph.AddConstant(bias)});
  graph.ops.push_back(std::move(add));
}

struct LoadedLayer {
  std::shared_ptr<const Layer> layer;
  // Where the layer has none of its own.
  std::optional<HostTensor> bias;
};

class LoadedPartition final : public Weights {
 public:
  LoadedPartition(std::shared_ptr<Session> session, Graph& graph)
      : session_(std::move(session)), folding_(graph, [&](const Graph&, const Op& op) {
          return CanFold(graph, op, session_->winograd);
        }) {
    for (const Op& op : graph.ops) {
      if (op.on_host) continue;
      const bool is_layer = IsLayer(graph, op);
      for (size_t i = 0; i < (is_layer ? 1 : op.inputs.size()); ++i) Keep(graph, op.inputs[i]);
      if (!is_layer) continue;
      Op packed = op;
      LoadedLayer& loaded = layers_[op.output];
      if (AddsBiasApart(graph, op)) {
        loaded.bias = BiasOf(graph, op);
        packed.inputs.pop_back();
      }
      loaded.layer = Naming(op.node, [&] { return session_->weights.LayerFor(graph, packed); });
    }
    for (ValueId id : graph.outputs) Keep(graph, id);
  }

  std::unique_ptr<Plan> Prepare(std::shared_ptr<const Graph> specialized) override {
    Graph graph = *specialized;
    folding_.Apply(graph);
    const Layers layers = AttachLayers(graph);
    ToSigned(graph);
    FuseEpilogues(graph,
                  [&](const Graph&, const Op& op) { return TakesEpilogue(graph, op, layers); });
    ToChannelsLast(graph);
    return CreatePlan(*session_, std::move(graph), layers, constants_);
  }

 private:
  void Keep(const Graph& graph, ValueId id) {
    if (!graph.ContentOf(id) || constants_.count(id)) return;
    constants_[id] = session_->weights.CopyOf(graph, id);
  }

  // An empty constant takes the place of a layer's weights and bias, and follows it through the
  // passes.
  Layers AttachLayers(Graph& graph) const {
    Layers layers;
    for (Op& original : std::exchange(graph.ops, {})) {
      Op& op = graph.ops.emplace_back(std::move(original));
      const auto found = layers_.find(op.output);
      if (found == layers_.end()) continue;
      op.inputs = {op.inputs[0], graph.AddConstant(HostTensor(DataType::kFloat, {0}))};
      layers[op.inputs[1]] = found->second.layer.get();
      if (found->second.bias) AppendAdd(graph, *found->second.bias);
    }
    return layers;
  }

  const std::shared_ptr<Session> session_;
  const Folding folding_;
  // By the operation's output.
  std::unordered_map<ValueId, LoadedLayer> layers_;
  Constants constants_;
};

}  // namespace

std::unique_ptr<Weights> LoadPartition(std::shared_ptr<Session> session, Graph graph) {
  return std::make_unique<LoadedPartition>(std::move(session), graph);
}

}  // namespace epforge::xnnpack
