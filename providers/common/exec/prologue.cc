#include "exec/prologue.h"

#include "graph/text.h"
#include "graph/view.h"
#include "ops/definition.h"
#include "passes/specialize.h"

namespace epforge {

Samples Prologue::SamplesOf(const Graph& loaded, const Graph& earlier, const Graph& later,
                            const Backend& backend) const {
  const auto specialized = [&](const Graph& sample) {
    Graph graph = loaded;
    for (ValueId id : graph.inputs) graph.values[id] = sample.values[id];
    for (const Argument& argument : arguments_) {
      const ValueId id = argument.original;
      graph.inputs.push_back(graph.AddValue(graph.TypeOf(id), sample.ShapeOf(id)));
    }
    for (const auto& [place, argument] : replacements_) {
      auto& ids = place.first < graph.ops.size() ? graph.ops[place.first].inputs : graph.outputs;
      ids[place.second] = graph.inputs[loaded.inputs.size() + argument];
    }
    Specialize(graph, backend);
    return graph;
  };
  Samples samples{specialized(earlier), specialized(later), lengths_, {}};
  for (const Argument& argument : arguments_) samples.checked.push_back(argument.extent > 0);
  return samples;
}

bool Prologue::Holds(const Expectation& expected, const Value& value, Shape& lengths) const {
  if (!expected.stretch.Matches(expected.shape, *value.shape, lengths)) return false;
  return !expected.content || expected.content->bytes() == value.host->bytes();
}

std::optional<Variation> Prologue::Evaluate(const std::vector<Value>& inputs,
                                            const ContentReader& read,
                                            const Backend& backend) const {
  Shape lengths(lengths_.size(), kUnknownExtent);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!Holds(inputs_[i].expected, inputs[i], lengths)) return {};
  }
  for (size_t i = 0; i < lengths.size(); ++i) {
    if (lengths[i] > lengths_[i].capacity) return {};
  }
  try {
    return Compute(inputs, read, std::move(lengths), backend);
  } catch (const Error&) {
    return {};  // A plain plan will report it, with the node's name.
  }
}

std::optional<Variation> Prologue::Compute(const std::vector<Value>& inputs,
                                           const ContentReader& read, Shape lengths,
                                           const Backend& backend) const {
  Graph graph{graph_.values, {}, {}, {}};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs_[i].id == kNoValue) continue;
    Value& value = graph.values[inputs_[i].id];
    value.shape = inputs[i].shape;
    if (inputs_[i].is_read) value.host = inputs[i].host ? inputs[i].host : read(i);
  }
  for (size_t i = 0; i < graph_.ops.size(); ++i) {
    Op op = graph_.ops[i];
    if (!Is(op, kComposite)) InferShapes(graph, op);
    if (op.on_host) {
      Settle(graph, std::move(op), backend);
    } else if (Print(op.attributes) != attributes_[i]) {
      return {};
    }
  }
  for (const auto& [id, expected] : results_) {
    if (!Holds(expected, graph.values[id], lengths)) return {};
  }
  for (size_t i = 0; i < lengths.size(); ++i) {
    if (lengths[i] < kMinLength || lengths[i] > lengths_[i].capacity) return {};
  }
  Variation variation{std::move(lengths), {}};
  for (const Argument& argument : arguments_) {
    std::shared_ptr<const HostTensor> content = graph.values[argument.source].host;
    if (argument.extent > 0) {
      HostTensor indices = *content;
      for (int64_t i = 0; i < indices.count(); ++i) {
        indices.Set(i, NormalizeIndex(indices.Get(i), argument.extent));
      }
      content = std::make_shared<HostTensor>(std::move(indices));
    }
    variation.arguments.push_back(std::move(content));
  }
  return variation;
}

}  // namespace epforge
