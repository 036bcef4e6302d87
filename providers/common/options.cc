#include "options.h"

#include <algorithm>
#include <charconv>

#include "graph/error.h"
#include "graph/log.h"

namespace epforge {
namespace {

std::string Listed(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += Text(text.empty() ? "" : ", ", name);
  return text;
}

[[noreturn]] void Reject(const std::string& name, const std::string& value,
                         const std::string& expected) {
  Fail("The provider option ", name, " is '", value, "', but must be ", expected, ".");
}

}  // namespace

std::optional<std::string> Options::TakeText(const std::string& name) {
  known_.push_back(name);
  auto entry = given_.extract(name);
  if (!entry) return std::nullopt;
  return std::move(entry.mapped());
}

std::optional<uint64_t> Options::TakeNumber(const std::string& name) {
  const std::optional<std::string> text = TakeText(name);
  if (!text) return std::nullopt;
  uint64_t number = 0;
  const char* end = text->data() + text->size();
  const auto [stop, error] = std::from_chars(text->data(), end, number);
  if (error != std::errc() || stop != end) Reject(name, *text, "a whole number from 0");
  return number;
}

bool Options::TakeFlag(const std::string& name, bool otherwise) {
  // Python turns a bool into "True" or "False".
  const std::string text = TakeText(name).value_or(otherwise ? "1" : "0");
  if (text == "1" || text == "true" || text == "True") return true;
  if (text != "0" && text != "false" && text != "False") Reject(name, text, "0 or 1");
  return false;
}

std::optional<std::string> Options::TakeChoice(const std::string& name,
                                               const std::vector<std::string>& choices) {
  std::optional<std::string> text = TakeText(name);
  if (text && std::find(choices.begin(), choices.end(), *text) == choices.end()) {
    Reject(name, *text, "one of " + Listed(choices));
  }
  return text;
}

void Options::Ignore(const std::string& name) {
  if (given_.erase(name)) LogWarning(Text("The provider option ", name, " has no effect.").c_str());
}

std::string Options::Remaining() const {
  std::vector<std::string> items;
  for (const auto& [name, value] : given_) items.push_back(Text(name, "=", value));
  return Listed(items);
}

void Options::Finish() const {
  if (given_.empty()) return;
  Fail("The provider option '", given_.begin()->first, "' is unknown. The options are ",
       Listed(known_), ".");
}

}  // namespace epforge
