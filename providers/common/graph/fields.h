// The fields of an operation's attributes, by name. Printing and parsing both follow these.
#pragma once

#include <string_view>

#include "graph/op.h"

namespace epforge {

// An enumeration, with a word for each of its values.
struct Choice {
  uint8_t* value;
  std::vector<std::string_view> words;
};

struct Field {
  std::string_view name;
  std::variant<bool*, int64_t*, float*, Number*, std::optional<Number>*, Shape*,
               std::vector<float>*, std::string*, Choice>
      target;
};

// It points into the structure that it describes.
struct Record {
  std::string_view name;
  std::vector<Field> fields;
};

// Its name is empty for an operation without attributes.
Record RecordOf(Attributes& attributes);
Record RecordOf(Epilogue& epilogue);
Record RecordOf(Quantization& quantization);
Record RecordOf(PackedInputs& packed);

}  // namespace epforge
