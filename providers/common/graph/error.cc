#include "graph/error.h"

namespace epforge {

const char* CodeOf(Cause cause) {
  static constexpr const char* kCodes[] = {"operator",    "opset",           "type",    "attribute",
                                           "shape",       "ambiguous",       "invalid", "unused",
                                           "initializer", "library",         "chip",    "left_out",
                                           "excluded",    "small_partition", "other"};
  static_assert(std::size(kCodes) == static_cast<size_t>(Cause::kOther) + 1);
  return kCodes[static_cast<size_t>(cause)];
}

void Append(std::string& text, std::string_view part) { text += part; }

void Append(std::string& text, int64_t part) { text += std::to_string(part); }

void Append(std::string& text, const std::vector<int64_t>& part) {
  text += '[';
  for (size_t i = 0; i < part.size(); ++i) {
    if (i > 0) text += ", ";
    Append(text, part[i]);
  }
  text += ']';
}

}  // namespace epforge
