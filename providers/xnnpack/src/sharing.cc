#include "sharing.h"

#include <utility>

#include "kernels/registry.h"
#include "layers/layer.h"
#include "layers/weights.h"

namespace epforge::xnnpack {
namespace {

// On integers the bias must be in the sum before that is rounded.
bool AddsBiasApart(const Graph& graph, const Op& op) {
  return op.inputs.size() > 2 && graph.values[op.inputs[1]].has_several_readers &&
         !(op.quantized && op.quantized->output) && IsLayer(graph, op);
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

template <class T>
void AppendBits(std::string& key, const T* items, size_t count) {
  key += Text(count, ":");
  key.append(reinterpret_cast<const char*>(items), count * sizeof(T));
}

void AppendQuantization(std::string& key, const std::optional<Quantization>& quantization) {
  key += "|";
  if (!quantization) return;
  key += Text(quantization->axis, quantization->zero_points);
  AppendBits(key, quantization->scales.data(), quantization->scales.size());
}

// A convolution's packed form depends only on which of its lists are trivial. A transposed one is
// packed by its strides.
std::string FormOfWindow(const Op& layer) {
  const Window& w = layer.As<Window>();
  const auto all = [](const Shape& list, int64_t number) {
    return list == Shape(list.size(), number);
  };
  const Shape facts{w.groups, all(w.strides, 1), all(w.dilations, 1),
                    all(w.pads_begin, 0) && all(w.pads_end, 0)};
  return Text(facts, layer.kind == OpKind::kConvTranspose ? w.strides : Shape());
}

}  // namespace

void AddBiasesApart(Graph& graph) {
  // A reduced build may lack it.
  if (!KernelRegistration::Find(OpKind::kAdd)) return;
  for (Op& original : std::exchange(graph.ops, {})) {
    Op& layer = graph.ops.emplace_back(std::move(original));
    if (!AddsBiasApart(graph, layer)) continue;
    Op add;
    add.node = layer.node;
    add.output = layer.output;
    layer.output = graph.AddValue(DataType::kFloat, std::nullopt);
    add.Become(OpKind::kAdd, {layer.output, graph.AddConstant(BiasOf(graph, layer))});
    layer.inputs.pop_back();
    if (layer.kind == OpKind::kGemm) layer.As<GemmForm>().beta = 1;
    if (layer.quantized) {
      QuantizedForm form = *layer.quantized;
      form.inputs.resize(layer.inputs.size());
      layer.quantized = std::make_shared<QuantizedForm>(std::move(form));
    }
    graph.ops.push_back(std::move(add));
  }
}

// The image's size is left out, as it only decides which form is the fastest.
std::string FormOfLayer(const Graph& graph, const Op& op) {
  std::string key = Text(Name(op.kind), " ", Name(graph.TypeOf(op.inputs[0])), " ",
                         Name(graph.TypeOf(op.output)));
  if (std::holds_alternative<Window>(op.attributes)) key += FormOfWindow(op);
  const auto* form = std::get_if<GemmForm>(&op.attributes);
  if (form) key += form->transpose_b ? " transposed" : " straight";
  if (form && op.inputs.size() > 2) AppendBits(key, &form->beta, 1);
  if (op.quantized) {
    for (const auto& input : op.quantized->inputs) AppendQuantization(key, input);
    AppendQuantization(key, op.quantized->output);
    key += op.quantized->dynamic ? " dynamic" : " static";
  }
  return key;
}

std::string PackedFormOf(const Graph& graph, const Op& op) {
  std::string key = FormOfLayer(graph, op);
  if (op.inputs.size() > 2) {
    AppendBits(key, static_cast<const char*>(graph.ContentOf(op.inputs[2])),
               graph.BytesOf(op.inputs[2]));
  }
  return key;
}

}  // namespace epforge::xnnpack
