#include "ort/report.h"

#include <cerrno>
#include <cstdio>
#include <cstring>
#ifdef _WIN32
#include <filesystem>
#endif

#include "backend.h"
#include "import/import_node.h"
#include "ops/definition.h"
#include "ort/identity.h"
#include "reduced/parts.h"

namespace epforge {
namespace {

std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char c : text) {
    if (c < ' ' || c == '"' || c == '\\') {
      char escape[7];
      std::snprintf(escape, sizeof escape, "\\u%04x", c);
      quoted += escape;
    } else {
      quoted += c;
    }
  }
  return quoted + '"';
}

std::string QuotedOrNull(std::string_view text) { return text.empty() ? "null" : Quoted(text); }

std::string Joined(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text += Text(text.empty() ? "" : ", ", item);
  return text;
}

std::string Array(const std::vector<std::string>& items) { return Text("[", Joined(items), "]"); }

std::string Object(const std::vector<std::pair<std::string_view, std::string>>& members) {
  std::vector<std::string> items;
  for (const auto& [name, json] : members) items.push_back(Text(Quoted(name), ": ", json));
  return Text("{", Joined(items), "}");
}

// A node without a name is known by its first output.
std::string NodeObject(const Node& node,
                       std::vector<std::pair<std::string_view, std::string>> more) {
  if (node.name.empty()) more.emplace(more.begin(), "output", Quoted(node.output_name));
  more.insert(more.begin(), {{"name", Quoted(node.name)}, {"op_type", Quoted(node.op_type)}});
  return Object(more);
}

bool Supports(OpKind kind, DataType type, const KindSet& kinds) {
  const Definition& definition = Define(kind);
  if (definition.Is(kAliases) || definition.Is(kPlanned)) return true;
  if (SupportedTypes(kind).Has(type)) return true;
  if (kNarrowFloats.Has(type) && SupportedTypes(OpKind::kCast).Has(type)) {
    return Supports(kind, DataType::kFloat, kinds);
  }
  if (!SupportedTypes(kind).IsEmpty()) return false;
  const auto has_all = [&](const KindSet& parts, DataType operands) {
    for (size_t i = 0; i < kKindCount; ++i) {
      const auto part = static_cast<OpKind>(i);
      // A Cast only surrounds the others.
      const bool is_needed = parts.Has(part) && !Define(part).decompose && part != OpKind::kCast;
      if (is_needed && !SupportedTypes(part).Has(operands)) return false;
    }
    return true;
  };
  if (kind == OpKind::kMatMulInteger || kind == OpKind::kUnfold) {
    return kBytes.Has(type) && !SupportedTypes(OpKind::kByteMatMul).IsEmpty();
  }
  for (const Parts& row : parts::kTable) {
    if (row.whole == kind) return has_all(row.values, type) && has_all(row.reals, DataType::kFloat);
  }
  return definition.decompose && type == DataType::kFloat && has_all(kinds, type);
}

}  // namespace

std::string DescribeBuild(const std::string& no_device_reason) {
  std::vector<std::pair<std::string_view, std::string>> operators, opsets;
  for (const ImportedOperator& importer : ImportedOperators()) {
    std::vector<std::string> types;
    for (const TypeInfo& info : kTypeTable) {
      if (importer.types.Has(info.type) && Supports(importer.kind, info.type, importer.kinds)) {
        types.push_back(Quoted(info.name));
      }
    }
    if (types.empty()) continue;
    operators.emplace_back(importer.op_type, Array(types));
    opsets.emplace_back(importer.op_type, Text(importer.opsets));
  }
  return Object({{"schema", "1"},
                 {"name", Quoted(kIdentity.name)},
                 {"provider_name", Quoted(kIdentity.provider_name)},
                 {"version", Quoted(kIdentity.version)},
                 {"sdk", Object({{"kind", Quoted(kIdentity.sdk_kind)},
                                 {"version", QuotedOrNull(kIdentity.sdk_version)}})},
                 {"no_device_reason", QuotedOrNull(no_device_reason)},
                 {"reduced", IsReducedBuild() ? "true" : "false"},
                 {"operators", Object(operators)},
                 {"opsets", Object(opsets)}});
}

// A session that cannot write its report should fail when it is created.
Report::Report(std::optional<std::string> path) : path_(std::move(path)) { Write(); }

void Report::AddRefusals(const std::string& graph_key, const std::vector<Node>& nodes,
                         const std::vector<std::pair<size_t, Refusal>>& refusals) {
  if (!path_) return;
  std::map<std::string_view, const Node*> makers;
  for (const Node& node : nodes) makers[node.output_name] = &node;
  std::vector<Refused> kept;
  for (Refused& earlier : refusals_[graph_key]) {
    const auto maker = makers.find(earlier.output_name);
    const Node* node = maker == makers.end() ? nullptr : maker->second;
    const bool remains = node && node->op_type == earlier.op_type;
    // That ORT spelled out one of the model's own functions is no news to its user.
    if (remains ? node->taken : earlier.is_standard) kept.push_back(std::move(earlier));
  }
  for (const auto& [index, refusal] : refusals) {
    const Node& node = nodes[index];
    kept.push_back({node.output_name, node.op_type, node.domain.empty(),
                    NodeObject(node, {{"domain", Quoted(node.domain)},
                                      {"code", Quoted(CodeOf(refusal.cause))},
                                      {"reason", Quoted(refusal.what())}})});
  }
  refusals_[graph_key] = std::move(kept);
}

void Report::AddPartition(const std::vector<const Node*>& nodes) {
  if (!path_) return;
  std::vector<std::string> items;
  for (const Node* node : nodes) items.push_back(NodeObject(*node, {}));
  partitions_.push_back(Object({{"nodes", Array(items)}}));
}

void Report::Write() const {
  if (!path_) return;
  std::vector<std::string> refusals;
  for (const auto& entry : refusals_) {
    for (const Refused& refused : entry.second) refusals.push_back(refused.json);
  }
  const std::string json = Object({{"schema", "1"},
                                   {"provider", Quoted(kIdentity.provider_name)},
                                   {"partitions", Array(partitions_)},
                                   {"refusals", Array(refusals)}});
  Naming("The provider option report_file", [&] { WriteFile(*path_, json + "\n"); });
}

void WriteFile(const std::string& path, const std::string& text) {
#ifdef _WIN32
  // ORT's texts are UTF-8, which fopen would read in the system's code page.
  std::FILE* file = _wfopen(std::filesystem::u8path(path).c_str(), L"wb");
#else
  std::FILE* file = std::fopen(path.c_str(), "w");
#endif
  const bool written = file && std::fwrite(text.data(), 1, text.size(), file) == text.size();
  const bool closed = file && std::fclose(file) == 0;
  if (!written || !closed) Fail("cannot write '", path, "': ", std::strerror(errno));
}

}  // namespace epforge
