#include <cmath>
#include <cstdio>

#include "graph/error.h"
#include "graph/fields.h"
#include "graph/text.h"

namespace epforge {
namespace {

// With enough digits to give the same number again.
std::string Digits(Number number, int digits) {
  if (std::isnan(number)) return "nan";
  char text[48];
  std::snprintf(text, sizeof text, "%.*Lg", digits, number);
  return text;
}

constexpr int kFloatDigits = std::numeric_limits<float>::max_digits10;
constexpr int kNumberDigits = std::numeric_limits<Number>::max_digits10;

std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '\n') quoted += '\\';
    quoted += c == '\n' ? 'n' : c;
  }
  return quoted + '"';
}

// What follows a field's name, or nothing for a field that is left out.
struct FieldText {
  using Result = std::optional<std::string>;

  Result operator()(const bool* flag) const { return *flag ? Result("") : std::nullopt; }
  Result operator()(const int64_t* number) const { return Text("=", *number); }
  Result operator()(const float* number) const { return "=" + Digits(*number, kFloatDigits); }
  Result operator()(const Number* number) const { return "=" + Digits(*number, kNumberDigits); }
  Result operator()(const std::optional<Number>* number) const {
    return *number ? (*this)(&**number) : std::nullopt;
  }
  Result operator()(const Shape* list) const { return list->empty() ? Result() : Text("=", *list); }
  Result operator()(const std::vector<float>* list) const {
    std::string text;
    for (float number : *list) text += (text.empty() ? "=[" : ", ") + Digits(number, kFloatDigits);
    return list->empty() ? Result() : text + "]";
  }
  Result operator()(const std::string* text) const {
    return text->empty() ? Result() : "=" + Quoted(*text);
  }
  Result operator()(const Choice& choice) const { return Text("=", choice.words[*choice.value]); }
};

class Printer {
 public:
  Printer(const Graph& graph, const ValueNames& names)
      : graph_(graph), names_(names), declared_(graph.values.size()) {}

  std::string Print() && {
    for (ValueId id : graph_.inputs) PrintSource("input ", id);
    for (const Op& op : graph_.ops) PrintOp(op);
    PrintConstants(graph_.outputs);
    text_ += "output ";
    PrintNames(graph_.outputs);
    return std::move(text_ += '\n');
  }

  std::string Print(const Attributes& attributes) && {
    PrintRecord(attributes);
    return std::move(text_);
  }

 private:
  void PrintName(ValueId id) {
    if (id == kNoValue) return Append(text_, "_");
    text_ += '%';
    const bool is_named = static_cast<size_t>(id) < names_.size();
    is_named ? Append(text_, names_[id]) : Append(text_, id);
  }

  void PrintNames(const std::vector<ValueId>& ids) {
    for (size_t i = 0; i < ids.size(); ++i) {
      if (i > 0) text_ += ", ";
      PrintName(ids[i]);
    }
  }

  void Declare(ValueId id) {
    declared_[id] = true;
    PrintName(id);
    text_.append(": ").append(Name(graph_.TypeOf(id)));
    const std::optional<Shape>& shape = graph_.values[id].shape;
    if (!shape) return;
    text_ += '[';
    for (size_t axis = 0; axis < shape->size(); ++axis) {
      if (axis > 0) text_ += ", ";
      (*shape)[axis] < 0 ? Append(text_, "?") : Append(text_, (*shape)[axis]);
    }
    text_ += ']';
  }

  // A value that no operation makes.
  void PrintSource(std::string_view keyword, ValueId id) {
    const Value& value = graph_.values[id];
    text_ += keyword;
    Declare(id);
    if (value.constant && keyword == "input ") text_ += " constant";
    if (value.weight != kNoWeight) text_ += Text(" weight=", value.weight);
    if (value.has_several_readers) text_ += " shared";
    if (value.host) {
      const int digits = kFloats.Has(value.type) ? kFloatDigits : kNumberDigits;
      text_ += " = {";
      for (int64_t i = 0; i < value.host->count(); ++i) {
        text_.append(i > 0 ? ", " : "").append(Digits(value.host->Get(i), digits));
      }
      text_ += '}';
    }
    text_ += '\n';
  }

  void PrintConstants(const std::vector<ValueId>& ids) {
    for (ValueId id : ids) {
      if (id != kNoValue && !declared_[id]) PrintSource("constant ", id);
    }
  }

  template <class Structure>
  void PrintRecord(Structure copy) {
    const Record record = RecordOf(copy);
    if (record.name.empty()) return;
    text_.append(" ").append(record.name) += '{';
    for (const Field& field : record.fields) {
      const std::optional<std::string> text = std::visit(FieldText(), field.target);
      if (text) text_.append(text_.back() == '{' ? "" : " ").append(field.name).append(*text);
    }
    text_ += '}';
  }

  void PrintQuantized(const QuantizedForm& form) {
    text_ += form.dynamic ? " dynamic" : " quantized";
    for (size_t i = 0; i < form.inputs.size(); ++i) {
      if (!form.inputs[i]) continue;
      text_ += Text(" input=", i);
      PrintRecord(*form.inputs[i]);
    }
    if (!form.output) return;
    text_ += " output";
    PrintRecord(*form.output);
  }

  void PrintOp(const Op& op) {
    PrintConstants(op.inputs);
    PrintConstants(op.parameters);
    for (size_t i = 0; i < op.OutputCount(); ++i) {
      if (i > 0) text_ += ", ";
      Declare(op.Output(i));
    }
    text_.append(" = ").append(Name(op.kind)) += '(';
    PrintNames(op.inputs);
    if (!op.parameters.empty()) text_ += "; ";
    PrintNames(op.parameters);
    text_ += ')';
    PrintRecord(op.attributes);
    if (op.epilogue.Any()) PrintRecord(op.epilogue);
    if (op.packed.Any()) PrintRecord(op.packed);
    if (op.quantized) PrintQuantized(*op.quantized);
    if (op.small) text_ += " small";
    if (op.on_host) text_ += " on_host";
    if (!op.node.empty()) text_ += " " + Quoted(op.node);
    text_ += '\n';
  }

  const Graph& graph_;
  const ValueNames& names_;
  std::vector<bool> declared_;
  std::string text_;
};

}  // namespace

std::string Print(const Graph& graph, const ValueNames& names) {
  return Printer(graph, names).Print();
}

std::string Print(const Attributes& attributes) { return Printer({}, {}).Print(attributes); }

}  // namespace epforge
