#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <unordered_map>
#include <utility>

#include "graph/error.h"
#include "graph/fields.h"
#include "graph/names.h"
#include "graph/text.h"

namespace epforge {
namespace {

// The tokens of one line.
class Line {
 public:
  explicit Line(std::string_view text) : rest_(text) { SkipSpace(); }

  bool AtEnd() const { return rest_.empty(); }
  bool IsAt(char c) const { return !AtEnd() && rest_[0] == c; }

  bool Take(char c) { return IsAt(c) && !Advance(1).empty(); }

  void Expect(char c) {
    if (!Take(c)) Fail("'", std::string(1, c), "' is missing before '", rest_, "'");
  }

  // A name or a number.
  std::string_view Word() {
    const auto ends = [](unsigned char c) {
      return !std::isalnum(c) && std::string_view("_.+-").find(c) == std::string_view::npos;
    };
    const size_t length = std::find_if(rest_.begin(), rest_.end(), ends) - rest_.begin();
    if (length == 0) Fail("a word is missing before '", rest_, "'");
    return Advance(length);
  }

  int64_t Integer() {
    const std::string_view word = Word();
    int64_t number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    if (error != std::errc() || end != word.data() + word.size()) Fail(word, " is no integer");
    return number;
  }

  Number Real() {
    const std::string word(Word());
    char* end = nullptr;
    const Number number = std::strtold(word.c_str(), &end);
    if (*end) Fail(word, " is no number");
    return number;
  }

  std::string Quoted() {
    if (!IsAt('"')) Expect('"');
    std::string text;
    for (size_t i = 1; i < rest_.size(); ++i) {
      if (rest_[i] == '"') {
        Advance(i + 1);
        return text;
      }
      const bool escaped = rest_[i] == '\\' && i + 1 < rest_.size();
      i += escaped;
      text += escaped && rest_[i] == 'n' ? '\n' : rest_[i];
    }
    Fail("a quotation does not end");
  }

  // Calls `item` for each entry of a list, up to and including `close`.
  template <class Item>
  void List(char close, const Item& item) {
    if (Take(close)) return;
    do item();
    while (Take(','));
    Expect(close);
  }

 private:
  void SkipSpace() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r"), rest_.size()));
  }

  std::string_view Advance(size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(length);
    SkipSpace();
    return taken;
  }

  std::string_view rest_;
};

// Reads what follows a field's equals sign.
struct FieldReader {
  Line& line;

  void operator()(bool* flag) const { *flag = true; }
  void operator()(int64_t* number) const { *number = line.Integer(); }
  void operator()(float* number) const { *number = line.Real(); }
  void operator()(Number* number) const { *number = line.Real(); }
  void operator()(std::optional<Number>* number) const { *number = line.Real(); }
  void operator()(std::string* text) const { *text = line.Quoted(); }
  template <class T>
  void operator()(std::vector<T>* list) const {
    line.Expect('[');
    list->clear();
    line.List(']', [&] { (*this)(&list->emplace_back()); });
  }
  void operator()(const Choice& choice) const {
    const std::string_view word = line.Word();
    const auto found = std::find(choice.words.begin(), choice.words.end(), word);
    if (found == choice.words.end()) Fail("the choice ", word, " is unknown");
    *choice.value = found - choice.words.begin();
  }
};

void ReadFields(Line& line, const Record& record) {
  line.Expect('{');
  while (!line.Take('}')) {
    const std::string_view name = line.Word();
    const auto field = std::find_if(record.fields.begin(), record.fields.end(),
                                    [&](const Field& each) { return each.name == name; });
    if (field == record.fields.end()) Fail(record.name, " has no field ", name);
    if (!std::holds_alternative<bool*>(field->target)) line.Expect('=');
    std::visit(FieldReader{line}, field->target);
  }
}

Quantization ReadQuantization(Line& line) {
  Quantization quantization;
  const Record record = RecordOf(quantization);
  if (line.Word() != record.name) Fail(record.name, " is missing");
  ReadFields(line, record);
  return quantization;
}

// What follows an operation's values.
void ReadDetails(Line& line, Op& op) {
  std::optional<QuantizedForm> form;
  while (!line.AtEnd() && !line.IsAt('"')) {
    const std::string_view word = line.Word();
    if (word == "small" || word == "on_host") {
      (word == "small" ? op.small : op.on_host) = true;
    } else if (word == "quantized" || word == "dynamic") {
      form = QuantizedForm{{op.inputs.size(), std::nullopt}, std::nullopt, word == "dynamic"};
    } else if (form && word == "input") {
      line.Expect('=');
      const size_t index = line.Integer();
      if (index >= op.inputs.size()) Fail("there is no input ", index);
      form->inputs[index] = ReadQuantization(line);
    } else if (form && word == "output") {
      form->output = ReadQuantization(line);
    } else if (word == RecordOf(op.epilogue).name) {
      ReadFields(line, RecordOf(op.epilogue));
    } else if (word == RecordOf(op.packed).name) {
      ReadFields(line, RecordOf(op.packed));
    } else {
      std::optional<Attributes> attributes = AttributesNamed(word);
      if (!attributes) Fail("the attributes ", word, " are unknown");
      op.attributes = std::move(*attributes);
      ReadFields(line, RecordOf(op.attributes));
    }
  }
  if (form) op.quantized = std::make_shared<QuantizedForm>(std::move(*form));
  if (!line.AtEnd()) op.node = line.Quoted();
}

DataType TypeNamed(std::string_view name) {
  for (const TypeInfo& info : kTypeTable) {
    if (name == info.name) return info.type;
  }
  Fail("the type ", name, " is unknown");
}

class Parser {
 public:
  explicit Parser(ValueNames& names) : names_(names) { names_.clear(); }

  void Read(Line line) {
    if (line.AtEnd()) return;
    if (line.IsAt('%')) {
      ReadOp(line);
    } else if (const std::string_view keyword = line.Word(); keyword == "output") {
      graph.outputs = ReadUses(line);
    } else if (keyword == "input") {
      graph.inputs.push_back(ReadSource(line, /*constant=*/false));
    } else if (keyword == "constant") {
      ReadSource(line, /*constant=*/true);
    } else {
      Fail("a line cannot begin with ", keyword);
    }
    if (!line.AtEnd()) Fail("there is more on the line than one item");
  }

  Graph graph;

 private:
  ValueId Declare(Line& line) {
    line.Expect('%');
    const std::string name(line.Word());
    line.Expect(':');
    Value value;
    value.type = TypeNamed(line.Word());
    if (line.Take('[')) {
      Shape& shape = value.shape.emplace();
      line.List(']', [&] { shape.push_back(line.Take('?') ? kUnknownExtent : line.Integer()); });
    }
    if (!ids_.emplace(name, graph.values.size()).second) Fail("%", name, " is declared twice");
    names_.push_back(name);
    return graph.AddValue(std::move(value));
  }

  std::vector<ValueId> ReadUses(Line& line) {
    std::vector<ValueId> ids;
    if (!line.IsAt('%') && !line.IsAt('_')) return ids;
    do {
      if (line.Take('_')) {
        ids.push_back(kNoValue);
        continue;
      }
      line.Expect('%');
      const std::string name(line.Word());
      if (!ids_.count(name)) Fail("%", name, " is not declared");
      ids.push_back(ids_[name]);
    } while (line.Take(','));
    return ids;
  }

  ValueId ReadSource(Line& line, bool constant) {
    const ValueId id = Declare(line);
    Value& value = graph.values[id];
    value.constant = constant;
    while (!line.AtEnd() && !line.IsAt('=')) {
      const std::string_view word = line.Word();
      if (word == "weight") {
        line.Expect('=');
        value.weight = line.Integer();
      } else if (word == "constant" || word == "shared") {
        (word == "constant" ? value.constant : value.has_several_readers) = true;
      } else {
        Fail("a value cannot be ", word);
      }
    }
    if (!line.Take('=')) return id;
    std::vector<Number> elements;
    line.Expect('{');
    line.List('}', [&] { elements.push_back(line.Real()); });
    if (!value.shape || ElementCount(*value.shape) != static_cast<int64_t>(elements.size())) {
      Fail(elements.size(), " elements do not fit the shape");
    }
    value.host = std::make_shared<HostTensor>(HostTensor::Of(value.type, *value.shape, elements));
    return id;
  }

  void ReadOp(Line& line) {
    Op& op = graph.ops.emplace_back();
    op.output = Declare(line);
    while (line.Take(',')) op.further_outputs.push_back(Declare(line));
    line.Expect('=');
    const std::string_view name = line.Word();
    const std::optional<OpKind> kind = KindNamed(name);
    if (!kind) Fail("the kind ", name, " is unknown");
    op.kind = *kind;
    line.Expect('(');
    op.inputs = ReadUses(line);
    if (line.Take(';')) op.parameters = ReadUses(line);
    line.Expect(')');
    ReadDetails(line, op);
  }

  ValueNames& names_;
  std::unordered_map<std::string, ValueId> ids_;
};

}  // namespace

Graph Parse(std::string_view text, ValueNames& names) {
  Parser parser(names);
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    Naming(Text("line ", number), [&] { parser.Read(Line(line)); });
  }
  return std::move(parser.graph);
}

}  // namespace epforge
