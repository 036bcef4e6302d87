#include "ort/omissions.h"

#include "ort/model.h"
#include "ort/replacements.h"

namespace epforge {
namespace {

// ORT leaves a weight of up to this size where it is.
constexpr size_t kMaxAttachedBytes = 127;
// Earlier releases write a subgraph's own weights twice or without their contents, and no type for
// a value that only subgraphs read.
constexpr uint32_t kFirstToWriteSubgraphs = 31;

const char* NameOf(const OrtValueInfo* info) {
  return Get<const char*>(Ort().GetValueInfoName, info);
}

// `graph` comes first, and then its subgraphs at any depth.
std::vector<const OrtGraph*> WithSubgraphs(const OrtGraph* graph) {
  std::vector<const OrtGraph*> graphs{graph};
  for (size_t i = 0; i < graphs.size(); ++i) {
    for (const OrtNode* node : NodesOf(graphs[i])) {
      const auto count = Get<size_t>(Ort().Node_GetNumSubgraphs, node);
      if (count == 0) continue;
      graphs.resize(graphs.size() + count);
      Check(Ort().Node_GetSubgraphs(node, &graphs[graphs.size() - count], count, nullptr));
    }
  }
  return graphs;
}

std::vector<const OrtValueInfo*> WeightsOf(const OrtGraph* graph) {
  return GetList<const OrtValueInfo*>(Ort().Graph_GetNumInitializers, Ort().Graph_GetInitializers,
                                      graph);
}

// What the subgraphs of `graph`'s nodes read from outside.
std::vector<const OrtValueInfo*> InputsOfSubgraphs(const OrtGraph* graph) {
  std::vector<const OrtValueInfo*> all;
  for (const OrtNode* node : NodesOf(graph)) {
    const auto inputs = GetList<const OrtValueInfo*>(Ort().Node_GetNumImplicitInputs,
                                                     Ort().Node_GetImplicitInputs, node);
    all.insert(all.end(), inputs.begin(), inputs.end());
  }
  return all;
}

bool IsDetached(const OrtValueInfo* weight) {
  const Owned<OrtExternalInitializerInfo> file(
      Get<OrtExternalInitializerInfo*>(Ort().ValueInfo_GetExternalInitializerInfo, weight),
      Ort().ReleaseExternalInitializerInfo);
  if (file) return false;
  const auto* content = Get<const OrtValue*>(Ort().ValueInfo_GetInitializerValue, weight);
  const auto type = static_cast<ONNXTensorElementDataType>(ViewOf(content).type);
  return type != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING &&
         Get<size_t>(Ort().GetTensorSizeInBytes, content) > kMaxAttachedBytes;
}

}  // namespace

std::set<std::string> WeightsOfSubgraphs(const OrtGraph* graph) {
  std::set<std::string> names;
  for (const OrtValueInfo* info : InputsOfSubgraphs(graph)) {
    if (Get<bool>(Ort().ValueInfo_IsConstantInitializer, info) ||
        Get<bool>(Ort().ValueInfo_IsOptionalGraphInput, info)) {
      names.insert(NameOf(info));
    }
  }
  return names;
}

std::optional<std::string> FindObstacleToCompiling(const OrtGraph* graph,
                                                   const OrtSessionOptions* options) {
  std::set<std::string> names;
  const char* of_subgraph = nullptr;
  for (const OrtGraph* each : WithSubgraphs(graph)) {
    for (const OrtValueInfo* weight : WeightsOf(each)) {
      names.insert(NameOf(weight));
      if (each != graph) of_subgraph = NameOf(weight);
    }
  }
  if (const std::set<std::string> replaced = ReplacedAmong(options, names); !replaced.empty()) {
    return Text("add_initializer replaces the weight '", *replaced.begin(), "', but a compiled ",
                "model would get the model's own value. Put the new weights into the model and ",
                "compile that, or open the model without compiling it.");
  }
  if (of_subgraph && RunningOrtVersion() < kFirstToWriteSubgraphs) {
    return Text("A subgraph has its own weight '", of_subgraph,
                "', which this ONNX Runtime cannot ",
                "write into a compiled model. Use ONNX Runtime 1.", kFirstToWriteSubgraphs,
                " or later, or open the model without compiling it.");
  }
  return {};
}

std::optional<std::string> FindDetachedWeight(const OrtGraph* graph) {
  for (const OrtGraph* each : WithSubgraphs(graph)) {
    if (each == graph) continue;
    for (const OrtValueInfo* weight : WeightsOf(each)) {
      if (IsDetached(weight)) return NameOf(weight);
    }
  }
  return {};
}

std::set<std::string> ValuesThatMayLoseTypes(const OrtGraph* graph, bool keeps_functions) {
  std::set<std::string> names;
  for (const OrtGraph* each : WithSubgraphs(graph)) {
    for (const OrtNode* node : NodesOf(each)) {
      const std::string_view domain = Get<const char*>(Ort().Node_GetDomain, node);
      const std::string_view type = Get<const char*>(Ort().Node_GetOperatorType, node);
      const bool is_onnx = domain.empty() || domain == "ai.onnx";
      const std::vector<const OrtValueInfo*> inputs = InputsOf(node);
      for (size_t i = 0; i < inputs.size(); ++i) {
        // Of ONNX's functions only this one ignores an input. ORT does not show a model's own.
        const bool may_be_ignored =
            is_onnx ? type == "CastLike" && i == 1 : keeps_functions && domain != "com.microsoft";
        if (may_be_ignored && inputs[i]) names.insert(NameOf(inputs[i]));
      }
    }
  }
  if (RunningOrtVersion() < kFirstToWriteSubgraphs) {
    for (const OrtValueInfo* info : InputsOfSubgraphs(graph)) names.insert(NameOf(info));
  }
  for (const OrtValueInfo* output : OutputsOf(graph)) names.erase(NameOf(output));
  return names;
}

}  // namespace epforge
