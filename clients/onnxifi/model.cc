#include "onnxifi/model.h"

#include <list>
#include <set>

namespace epforge::onnxifi {
namespace {

// Field numbers from onnx.proto.
enum ModelField { kIrVersion = 1, kGraph = 7, kOpsetImport = 8 };
enum OpsetField { kOpsetVersion = 2 };
enum GraphField { kNode = 1, kInitializer = 5, kInput = 11, kOutput = 12 };
enum NodeField { kOperand = 1 };
enum TensorField { kDims = 1, kDataType = 2, kTensorName = 8, kRawData = 9 };
enum ValueField { kValueName = 1, kValueType = 2 };
enum TypeField { kTensorType = 1, kElementType = 1, kShape = 2 };
enum ShapeField { kDim = 1, kDimValue = 1, kDimParam = 2 };

enum WireType { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };

struct Field {
  uint64_t number = 0;
  uint64_t integer = 0;
  std::string_view content;
  // With its key.
  std::string_view whole;
};

[[noreturn]] void RejectBytes() {
  Reject(ONNXIFI_STATUS_INVALID_PROTOBUF, "the model is not a serialised ModelProto");
}

std::string_view Take(std::string_view& rest, uint64_t size) {
  if (size > rest.size()) RejectBytes();
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

uint64_t TakeVarint(std::string_view& rest) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const uint64_t byte = static_cast<uint8_t>(Take(rest, 1)[0]);
    value |= (byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  RejectBytes();
}

std::vector<Field> Fields(std::string_view rest) {
  std::vector<Field> fields;
  while (!rest.empty()) {
    const std::string_view start = rest;
    const uint64_t key = TakeVarint(rest);
    const uint64_t wire_type = key % 8;
    Field& field = fields.emplace_back();
    field.number = key / 8;
    if (wire_type == kVarint) {
      field.integer = TakeVarint(rest);
    } else if (wire_type == kSized) {
      field.content = Take(rest, TakeVarint(rest));
    } else if (wire_type == kFixed64 || wire_type == kFixed32) {
      Take(rest, wire_type == kFixed64 ? 8 : 4);
    } else {
      RejectBytes();
    }
    field.whole = start.substr(0, start.size() - rest.size());
  }
  return fields;
}

// Its `number` is 0 if the message lacks it.
Field Find(std::string_view message, uint64_t number) {
  Field found;
  for (const Field& field : Fields(message)) {
    if (field.number == number) found = field;
  }
  return found;
}

std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string Integer(int number, uint64_t value) { return Varint(number * 8) + Varint(value); }

std::string Sized(int number, std::string_view content) {
  return Text(Varint(number * 8 + kSized), Varint(content.size()), content);
}

// Protobuf merges the pieces of a message that appears more than once.
std::vector<Field> GraphFields(std::string_view model) {
  std::vector<Field> fields;
  for (const Field& piece : Fields(model)) {
    if (piece.number != kGraph) continue;
    for (const Field& field : Fields(piece.content)) fields.push_back(field);
  }
  return fields;
}

Declaration Declare(std::string_view value) {
  const std::string_view type = Find(Find(value, kValueType).content, kTensorType).content;
  Declaration declaration;
  declaration.name = Find(value, kValueName).content;
  declaration.type = static_cast<DataType>(Find(type, kElementType).integer);
  const Field shape = Find(type, kShape);
  if (!shape.number) return declaration;
  declaration.shape.emplace();
  for (const Field& dim : Fields(shape.content)) {
    if (dim.number != kDim) continue;
    const Field extent = Find(dim.content, kDimValue);
    declaration.shape->push_back(extent.number ? extent.integer : kUnknownExtent);
    declaration.symbols.emplace_back(Find(dim.content, kDimParam).content);
  }
  return declaration;
}

std::string Initializer(const Tensor& weight) {
  std::string tensor = Sized(kTensorName, weight.name);
  for (int64_t extent : weight.shape) tensor += Integer(kDims, extent);
  tensor += Integer(kDataType, static_cast<int>(weight.type));
  tensor += Sized(kRawData, {static_cast<const char*>(weight.data), weight.bytes});
  return Sized(kInitializer, tensor);
}

void Spend(size_t& room, size_t bytes) {
  if (bytes > room) {
    Reject(ONNXIFI_STATUS_NO_SYSTEM_RESOURCES, "the model and its weights exceed 2 GiB");
  }
  room -= bytes;
}

// Empty for the types of shapes and indices, whose values cannot be made up.
std::string_view BytesOfOne(DataType type) {
  if (type == DataType::kFloat) return {"\0\0\x80\x3f", 4};
  if (type == DataType::kFloat16) return {"\0\x3c", 2};
  if (type == DataType::kDouble) return {"\0\0\0\0\0\0\xf0\x3f", 8};
  return {};
}

}  // namespace

Model WithWeights(std::string_view model, const std::vector<Tensor>& weights) {
  size_t room = kMaxModelBytes;
  Spend(room, model.size());
  for (const Tensor& weight : weights) Spend(room, weight.bytes);

  const std::vector<Field> graph = GraphFields(model);
  std::set<std::string_view> constants;
  for (const Field& field : graph) {
    if (field.number == kInitializer) constants.insert(Find(field.content, kTensorName).content);
  }
  Model result;
  for (const Field& field : graph) {
    if (field.number == kOutput) result.outputs.push_back(Declare(field.content));
    if (field.number == kInput && !constants.count(Find(field.content, kValueName).content)) {
      result.inputs.push_back(Declare(field.content));
    }
  }
  Symbols symbols;
  result.inputs = Match(weights, std::move(result.inputs), symbols);
  for (const Tensor& weight : weights) constants.insert(weight.name);

  for (const Field& field : Fields(model)) {
    if (field.number != kGraph) result.bytes += field.whole;
  }
  // Up to IR version 3 every initializer is an input too. Later, that lets a run override it.
  const bool overridable = Find(model, kIrVersion).integer > 3;
  for (const Field& field : graph) {
    const bool dropped = overridable && field.number == kInput &&
                         constants.count(Find(field.content, kValueName).content);
    if (!dropped) result.bytes += Sized(kGraph, field.whole);
  }
  for (const Tensor& weight : weights) result.bytes += Sized(kGraph, Initializer(weight));
  if (result.bytes.size() > kMaxModelBytes) Spend(room, result.bytes.size());
  return result;
}

Model WithPlaceholders(std::string_view model) {
  // No node then has only constants to read, so ORT cannot fold away one that is unsupported.
  std::set<std::string_view> first_operands;
  for (const Field& node : GraphFields(model)) {
    if (node.number != kNode) continue;
    for (const Field& field : Fields(node.content)) {
      if (field.number != kOperand) continue;
      first_operands.insert(field.content);
      break;
    }
  }
  size_t room = kMaxModelBytes;
  std::list<std::string> contents;
  std::vector<Tensor> weights;
  for (const Declaration& input : WithWeights(model, {}).inputs) {
    const std::string_view one = BytesOfOne(input.type);
    bool is_weight = !one.empty() && input.shape && !first_operands.count(input.name);
    for (int64_t extent : input.shape.value_or(Shape{})) is_weight = is_weight && extent > 0;
    if (!is_weight) continue;
    const size_t bytes = BytesOf(input.name, static_cast<int>(input.type), *input.shape);
    Spend(room, bytes);
    std::string& content = contents.emplace_back(one);
    while (content.size() < bytes) content.append(content, 0, bytes - content.size());
    weights.push_back({input.name, input.type, *input.shape, content.data(), bytes});
  }
  return WithWeights(model, weights);
}

std::string EmptyModel(int ir_version, int opset) {
  const std::string type = Sized(kTensorType, Integer(kElementType, 1));
  const std::string value = Sized(kValueName, "x") + Sized(kValueType, type);
  return Integer(kIrVersion, ir_version) + Sized(kOpsetImport, Integer(kOpsetVersion, opset)) +
         Sized(kGraph, Sized(kInput, value) + Sized(kOutput, value));
}

}  // namespace epforge::onnxifi
