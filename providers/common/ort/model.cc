#include "ort/model.h"

#include "ort/context_node.h"

namespace epforge {
namespace {

using ValueInfo = const OrtValueInfo*;

// ONNX's own is empty.
std::string DomainNamed(std::string name) { return name == "ai.onnx" ? "" : name; }

std::map<std::string, int> OpsetsOf(const OrtGraph* graph) {
  const auto count = Get<size_t>(Ort().Graph_GetNumOperatorSets, graph);
  std::vector<const char*> domains(count);
  std::vector<int64_t> versions(count);
  Check(Ort().Graph_GetOperatorSets(graph, domains.data(), versions.data(), count));
  std::map<std::string, int> opsets;
  for (size_t i = 0; i < count; ++i) opsets.emplace(DomainNamed(domains[i]), versions[i]);
  return opsets;
}

template <class T>
std::vector<T> ReadList(const OrtOpAttr* attribute, OrtOpAttrType type) {
  // Without room ORT fails, and says how much it needs.
  size_t bytes = 0;
  Ort().ReleaseStatus(Ort().ReadOpAttr(attribute, type, nullptr, 0, &bytes));
  std::vector<T> items(bytes / sizeof(T));
  if (bytes > 0) Check(Ort().ReadOpAttr(attribute, type, items.data(), bytes, &bytes));
  return items;
}

std::optional<HostTensor> ReadTensor(const OrtOpAttr* attribute) {
  const Owned<OrtValue> value(Get<OrtValue*>(Ort().OpAttr_GetTensorAttributeAsOrtValue, attribute),
                              Ort().ReleaseValue);
  const TensorView view = ViewOf(value.get());
  if (!kImportedTypes.Has(view.type) || ElementCount(view.shape) > kMaxHostElements)
    return std::nullopt;
  return HostTensor(view.type, view.shape, view.data);
}

// ORT fails for kinds that it does not pass on, such as a type. Those come out empty, since one
// failure would leave the whole graph to the CPU.
NodeAttribute ReadAttribute(const OrtOpAttr* source) try {
  NodeAttribute attribute;
  const auto type = Get<OrtOpAttrType>(Ort().OpAttr_GetType, source);
  if (type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_INTS) {
    attribute.ints = ReadList<int64_t>(source, type);
  } else if (type == ORT_OP_ATTR_FLOAT || type == ORT_OP_ATTR_FLOATS) {
    attribute.floats = ReadList<float>(source, type);
  } else if (type == ORT_OP_ATTR_STRING || type == ORT_OP_ATTR_STRINGS) {
    const std::vector<char> text = ReadList<char>(source, type);
    attribute.text.assign(text.begin(), text.end());
  } else if (type == ORT_OP_ATTR_TENSOR) {
    attribute.tensor = ReadTensor(source);
  }
  return attribute;
} catch (const Error&) {
  return {};
}

}  // namespace

Model::Model(const OrtGraph* source, const std::vector<ValueInfo>& outputs,
             ModelConstants& constants)
    : handles(NodesOf(source)), constants_(constants) {
  const std::map<std::string, int> opsets = OpsetsOf(source);
  for (const OrtNode* handle : handles) nodes.push_back(ReadNode(handle, opsets));
  graph.outputs = IdsOf(outputs);

  std::vector<bool> read(graph.values.size());
  const auto mark = [&](const std::vector<ValueId>& ids) {
    for (ValueId id : ids) {
      if (id != kNoValue) read[id] = true;
    }
  };
  mark(graph.outputs);
  for (const Node& node : nodes) {
    mark(node.inputs);
    mark(node.implicit_inputs);
  }
  for (Node& node : nodes) {
    for (ValueId& id : node.outputs) {
      if (id != kNoValue && !read[id]) id = kNoValue;
    }
  }
}

ValueId Model::IdOf(ValueInfo info) {
  if (!info) return kNoValue;
  const auto [entry, is_new] =
      ids_.emplace(Get<const char*>(Ort().GetValueInfoName, info), graph.values.size());
  if (!is_new) return entry->second;

  const Value declared = ReadType(info);
  const ModelConstants::Entry found = constants_.Read(info, declared);
  const ValueId id = graph.AddValue(found.constant.value_or(declared));
  if (!found.obstacle.empty()) {
    obstacles_[id] = found.obstacle;
  } else if (found.withheld) {
    needs_constants_as_inputs = true;
  } else if (found.replaced) {
    replaced.insert(id);
  }
  return id;
}

std::optional<Refusal> Model::ObstacleTo(const Node& node) const {
  for (ValueId id : node.inputs) {
    if (obstacles_.count(id)) return Refusal(Cause::kInitializer, obstacles_.at(id));
  }
  return {};
}

std::vector<ValueId> Model::IdsOf(const std::vector<ValueInfo>& infos) {
  std::vector<ValueId> ids;
  for (ValueInfo info : infos) ids.push_back(IdOf(info));
  return ids;
}

Node Model::ReadNode(const OrtNode* handle, const std::map<std::string, int>& opsets) {
  Node node;
  node.name = Get<const char*>(Ort().Node_GetName, handle);
  node.op_type = Get<const char*>(Ort().Node_GetOperatorType, handle);
  node.domain = DomainNamed(Get<const char*>(Ort().Node_GetDomain, handle));
  node.version = Get<int>(Ort().Node_GetSinceVersion, handle);
  node.opset = opsets.count(node.domain) ? opsets.at(node.domain) : 0;
  const char* provider = Get<const char*>(Ort().Node_GetEpName, handle);
  node.taken = provider && *provider;
  node.inputs = IdsOf(InputsOf(handle));
  while (!node.inputs.empty() && node.inputs.back() == kNoValue) node.inputs.pop_back();
  const std::vector<ValueInfo> outputs = OutputsOf(handle);
  node.outputs = IdsOf(outputs);
  if (!outputs.empty() && outputs[0]) {
    node.output_name = Get<const char*>(Ort().GetValueInfoName, outputs[0]);
  }
  node.implicit_inputs = IdsOf(
      GetList<ValueInfo>(Ort().Node_GetNumImplicitInputs, Ort().Node_GetImplicitInputs, handle));
  if (IsContextNode(handle)) return node;  // One of its attributes may have all the weights.
  for (const auto* attribute :
       GetList<const OrtOpAttr*>(Ort().Node_GetNumAttributes, Ort().Node_GetAttributes, handle)) {
    node.attributes.emplace(Get<const char*>(Ort().OpAttr_GetName, attribute),
                            ReadAttribute(attribute));
  }
  return node;
}

Value ReadType(ValueInfo info) {
  Value value;
  const OrtTypeInfo* type = nullptr;
  Ort().ReleaseStatus(Ort().GetValueInfoTypeInfo(info, &type));
  if (!type || Get<ONNXType>(Ort().GetOnnxTypeFromTypeInfo, type) != ONNX_TYPE_TENSOR) return value;
  const auto* tensor = Get<const OrtTensorTypeAndShapeInfo*>(Ort().CastTypeInfoToTensorInfo, type);
  value.type =
      static_cast<DataType>(Get<ONNXTensorElementDataType>(Ort().GetTensorElementType, tensor));
  if (Ort().TensorTypeAndShape_HasShape(tensor)) {
    value.shape = GetList<int64_t>(Ort().GetDimensionsCount, Ort().GetDimensions, tensor);
  }
  return value;
}

std::vector<const OrtNode*> NodesOf(const OrtGraph* graph) {
  return GetList<const OrtNode*>(Ort().Graph_GetNumNodes, Ort().Graph_GetNodes, graph);
}

std::vector<ValueInfo> InputsOf(const OrtNode* node) {
  return GetList<ValueInfo>(Ort().Node_GetNumInputs, Ort().Node_GetInputs, node);
}

std::vector<ValueInfo> OutputsOf(const OrtNode* node) {
  return GetList<ValueInfo>(Ort().Node_GetNumOutputs, Ort().Node_GetOutputs, node);
}

std::vector<ValueInfo> OutputsOf(const OrtGraph* graph) {
  return GetList<ValueInfo>(Ort().Graph_GetNumOutputs, Ort().Graph_GetOutputs, graph);
}

std::string KeyOf(const OrtGraph* graph) {
  std::string key = Get<const char*>(Ort().Graph_GetName, graph);
  std::vector<ValueInfo> outputs = OutputsOf(graph);
  if (const auto* parent = Get<const OrtNode*>(Ort().Graph_GetParentNode, graph)) {
    for (ValueInfo info : OutputsOf(parent)) outputs.push_back(info);
  }
  for (ValueInfo info : outputs) {
    if (info) key += Text("\n", Get<const char*>(Ort().GetValueInfoName, info));
  }
  return key;
}

}  // namespace epforge
