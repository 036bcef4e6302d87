#include "compiled/graph_coding.h"

#include <algorithm>
#include <cmath>

#include "graph/fields.h"
#include "graph/names.h"

namespace epforge {
namespace {

// A damaged name may be any bytes, and ORT's messages must be UTF-8.
std::string Shown(std::string name) {
  constexpr size_t kLongest = 40;
  name.resize(std::min(name.size(), kLongest));
  std::replace_if(name.begin(), name.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  return name;
}

struct FieldEncoder {
  Encoder& out;

  void operator()(const bool* flag) const { out.Integer(*flag); }
  void operator()(const int64_t* number) const { out.Integer(*number); }
  void operator()(const float* number) const { out.Raw(number, sizeof *number); }
  // As two doubles, because a long double differs between processors.
  void operator()(const Number* number) const {
    const double high = *number;
    const double parts[] = {high, std::isfinite(high) ? static_cast<double>(*number - high) : 0};
    out.Raw(parts, sizeof parts);
  }
  void operator()(const std::optional<Number>* number) const {
    out.Integer(number->has_value());
    if (*number) (*this)(&**number);
  }
  template <class List>
  void operator()(const List* list) const {
    out.List(*list);
  }
  void operator()(const Choice& choice) const { out.Word(choice.words[*choice.value]); }
};

struct FieldDecoder {
  Decoder& in;

  void operator()(bool* flag) const { *flag = in.Flag(); }
  void operator()(int64_t* number) const { *number = in.Integer(); }
  void operator()(float* number) const { *number = in.Plain<float>(); }
  void operator()(Number* number) const {
    *number = in.Plain<double>();
    // Adding 0 would drop the sign of a zero.
    if (const auto low = in.Plain<double>(); low != 0) *number += low;
  }
  void operator()(std::optional<Number>* number) const {
    if (in.Flag()) (*this)(&number->emplace());
  }
  void operator()(std::string* text) const { *text = in.Word(); }
  template <class T>
  void operator()(std::vector<T>* list) const {
    *list = in.List<T>();
  }
  void operator()(const Choice& choice) const {
    const std::string word = in.Word();
    const auto found = std::find(choice.words.begin(), choice.words.end(), word);
    if (found == choice.words.end()) FailUnknown("the choice ", Shown(word));
    *choice.value = found - choice.words.begin();
  }
};

void EncodeFields(const Record& record, Encoder& out) {
  out.Integer(record.fields.size());
  for (const Field& field : record.fields) {
    out.Word(field.name);
    std::visit(FieldEncoder{out}, field.target);
  }
}

void DecodeFields(const Record& record, Decoder& in) {
  for (size_t left = in.Count(); left > 0; --left) {
    const std::string name = in.Word();
    const auto field = std::find_if(record.fields.begin(), record.fields.end(),
                                    [&](const Field& each) { return each.name == name; });
    if (field == record.fields.end()) FailUnknown("the field ", Shown(name));
    std::visit(FieldDecoder{in}, field->target);
  }
}

Record MarksOf(Op& op) {
  return {"",
          {{"node", &op.node},
           {"last_node", &op.last_node},
           {"small", &op.small},
           {"on_host", &op.on_host}}};
}

void EncodeQuantization(std::optional<Quantization> quantization, Encoder& out) {
  out.Integer(quantization.has_value());
  if (quantization) EncodeFields(RecordOf(*quantization), out);
}

std::optional<Quantization> DecodeQuantization(Decoder& in) {
  std::optional<Quantization> quantization;
  if (in.Flag()) DecodeFields(RecordOf(quantization.emplace()), in);
  return quantization;
}

void EncodeIds(const std::vector<ValueId>& ids, Encoder& out) {
  out.List(Shape(ids.begin(), ids.end()));
}

std::vector<ValueId> DecodeIds(const Graph& graph, Decoder& in, ValueId least = 0) {
  std::vector<ValueId> ids(in.Count());
  for (ValueId& id : ids) id = in.Integer(least, graph.values.size() - 1);
  return ids;
}

// A `Value` in the types that a field can have.
struct StoredValue {
  int64_t type = 0;
  bool has_shape = false;
  Shape shape;
  bool constant = false;
  int64_t weight = kNoWeight;
  bool has_several_readers = false;
  bool has_content = false;
  std::string content;
};

Record FieldsOf(StoredValue& value) {
  return {"",
          {{"type", &value.type},
           {"has_shape", &value.has_shape},
           {"shape", &value.shape},
           {"constant", &value.constant},
           {"weight", &value.weight},
           {"has_several_readers", &value.has_several_readers},
           {"has_content", &value.has_content},
           {"content", &value.content}}};
}

Record FieldsOf(QuantizedForm& form) { return {"", {{"dynamic", &form.dynamic}}}; }

void EncodeValue(const Value& value, Encoder& out) {
  StoredValue stored;
  stored.type = static_cast<int>(value.type);
  stored.has_shape = value.shape.has_value();
  if (value.shape) stored.shape = *value.shape;
  stored.constant = value.constant;
  stored.weight = value.weight;
  stored.has_several_readers = value.has_several_readers;
  stored.has_content = value.host != nullptr;
  if (value.host) stored.content.assign(value.host->bytes().begin(), value.host->bytes().end());
  EncodeFields(FieldsOf(stored), out);
}

Value DecodeValue(Decoder& in) {
  StoredValue stored;
  DecodeFields(FieldsOf(stored), in);
  Value value;
  value.type = static_cast<DataType>(InRange(stored.type, 0, INT32_MAX));
  if (stored.has_shape) value.shape = std::move(stored.shape);
  value.constant = stored.constant;
  value.weight = InRange(stored.weight, kNoWeight, INT32_MAX);
  value.has_several_readers = stored.has_several_readers;
  if (!stored.has_content) return value;
  if (!value.shape) Fail("a constant has no shape");
  if (stored.content.size() != BytesOf(value.type, ElementCount(*value.shape))) {
    Fail("a constant has another size than its shape needs");
  }
  value.host = std::make_shared<HostTensor>(value.type, *value.shape, stored.content.data());
  return value;
}

void EncodeOp(Op op, Encoder& out) {
  out.Word(Name(op.kind));
  EncodeIds(op.inputs, out);
  EncodeIds(op.parameters, out);
  EncodeIds(op.Outputs(), out);
  out.Word(RecordOf(op.attributes).name);
  for (const Record& record :
       {RecordOf(op.attributes), RecordOf(op.epilogue), RecordOf(op.packed), MarksOf(op)}) {
    EncodeFields(record, out);
  }
  out.Integer(op.quantized != nullptr);
  if (!op.quantized) return;
  QuantizedForm form = *op.quantized;
  EncodeFields(FieldsOf(form), out);
  out.Integer(form.inputs.size());
  for (const auto& input : form.inputs) EncodeQuantization(input, out);
  EncodeQuantization(form.output, out);
}

Op DecodeOp(const Graph& graph, Decoder& in) {
  Op op;
  const std::string kind_name = in.Word();
  const std::optional<OpKind> kind = KindNamed(kind_name);
  if (!kind) FailUnknown("the operation ", Shown(kind_name));
  op.kind = *kind;
  op.inputs = DecodeIds(graph, in);
  op.parameters = DecodeIds(graph, in, kNoValue);
  const std::vector<ValueId> outputs = DecodeIds(graph, in);
  if (outputs.empty()) Fail("an operation has no output");
  op.output = outputs[0];
  op.further_outputs.assign(outputs.begin() + 1, outputs.end());

  const std::string attributes_name = in.Word();
  std::optional<Attributes> attributes = AttributesNamed(attributes_name);
  if (!attributes) FailUnknown("the attributes ", Shown(attributes_name));
  op.attributes = std::move(*attributes);
  for (const Record& record :
       {RecordOf(op.attributes), RecordOf(op.epilogue), RecordOf(op.packed), MarksOf(op)}) {
    DecodeFields(record, in);
  }
  if (!in.Flag()) return op;
  QuantizedForm form;
  DecodeFields(FieldsOf(form), in);
  for (size_t left = in.Count(); left > 0; --left) form.inputs.push_back(DecodeQuantization(in));
  form.output = DecodeQuantization(in);
  op.quantized = std::make_shared<QuantizedForm>(std::move(form));
  return op;
}

}  // namespace

void Encode(const Graph& graph, Encoder& out) {
  out.Integer(graph.values.size());
  for (const Value& value : graph.values) EncodeValue(value, out);
  EncodeIds(graph.inputs, out);
  EncodeIds(graph.outputs, out);
  out.Integer(graph.ops.size());
  for (const Op& op : graph.ops) EncodeOp(op, out);
}

Graph DecodeGraph(Decoder& in) try {
  Graph graph;
  for (size_t left = in.Count(); left > 0; --left) graph.AddValue(DecodeValue(in));
  graph.inputs = DecodeIds(graph, in);
  graph.outputs = DecodeIds(graph, in);
  for (size_t left = in.Count(); left > 0; --left) graph.ops.push_back(DecodeOp(graph, in));
  return graph;
} catch (const NamedError&) {
  throw;
} catch (const Error& error) {
  FailDamaged(error.what());
}

}  // namespace epforge
