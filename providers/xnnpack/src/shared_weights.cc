#include "shared_weights.h"

namespace epforge::xnnpack {
namespace {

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

// All that decides what a layer holds. The image's size only decides which form is the fastest.
std::string KeyOf(const Graph& graph, const Op& op) {
  std::string key = Text(Name(op.kind), " ", graph.values[op.inputs[1]].weight, " ",
                         Name(graph.TypeOf(op.inputs[0])), " ", Name(graph.TypeOf(op.output)));
  if (const auto* w = std::get_if<Window>(&op.attributes)) {
    key += Text(w->groups, w->strides, w->dilations, w->pads_begin, w->pads_end, w->output_padding);
  }
  const auto* form = std::get_if<GemmForm>(&op.attributes);
  if (form) key += form->transpose_b ? " transposed" : " straight";
  if (op.inputs.size() > 2) {
    AppendBits(key, static_cast<const char*>(graph.ContentOf(op.inputs[2])),
               graph.BytesOf(op.inputs[2]));
    if (form) AppendBits(key, &form->beta, 1);
  }
  if (op.quantized) {
    for (const auto& input : op.quantized->inputs) AppendQuantization(key, input);
    AppendQuantization(key, op.quantized->output);
    key += op.quantized->dynamic ? " dynamic" : " static";
  }
  return key;
}

}  // namespace

std::shared_ptr<const Layer> SharedWeights::LayerFor(const Graph& graph, const Op& op) {
  const auto create = [&] {
    const void* bias = op.inputs.size() > 2 ? graph.ContentOf(op.inputs[2]) : nullptr;
    return CreateLayer(graph, op, graph.ContentOf(op.inputs[1]), bias, winograd_);
  };
  if (graph.values[op.inputs[1]].weight == kNoWeight) return create();
  std::shared_ptr<const Layer>& layer = layers_[KeyOf(graph, op)];
  if (!layer) layer = create();
  return layer;
}

std::shared_ptr<const Bytes> SharedWeights::CopyOf(const Graph& graph, ValueId id) {
  const auto create = [&] {
    return std::make_shared<const Bytes>(graph.ContentOf(id), graph.BytesOf(id));
  };
  if (graph.values[id].weight == kNoWeight) return create();
  std::shared_ptr<const Bytes>& copy = copies_[graph.values[id].weight];
  if (!copy) copy = create();
  return copy;
}

}  // namespace epforge::xnnpack
