#include "graph/names.h"

#include <algorithm>
#include <map>

#include "graph/fields.h"

namespace epforge {
namespace {

template <size_t... kEach>
std::map<std::string_view, Attributes> AttributesByName(std::index_sequence<kEach...>) {
  Attributes all[] = {Attributes(std::in_place_index<kEach>)...};
  std::map<std::string_view, Attributes> by_name;
  for (Attributes& attributes : all) by_name.emplace(RecordOf(attributes).name, attributes);
  return by_name;
}

}  // namespace

std::optional<OpKind> KindNamed(std::string_view name) {
  const auto found = std::find(std::begin(kKindNames), std::end(kKindNames), name);
  if (found == std::end(kKindNames)) return {};
  return static_cast<OpKind>(found - std::begin(kKindNames));
}

std::optional<Attributes> AttributesNamed(std::string_view name) {
  static const auto all =
      AttributesByName(std::make_index_sequence<std::variant_size_v<Attributes>>());
  const auto found = all.find(name);
  if (found == all.end()) return {};
  return found->second;
}

}  // namespace epforge
