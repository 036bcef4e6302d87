#include "import/registry.h"

#include <algorithm>

#include "import/import_node.h"

namespace epforge {
namespace {

// Before opset 7 broadcasting had other rules. A later opset may change any operator.
constexpr int kOldestOpset = 7;
constexpr int kNewestOpset = 28;
// Other domains, such as ORT's own, have stayed at their first.
constexpr int kOtherOpset = 1;
constexpr int64_t kMaxSmallElements = 64;

std::map<std::string_view, Importer>& Registry() {
  static std::map<std::string_view, Importer> importers;
  return importers;
}

bool IsSmall(const Value& value) {
  if (value.constant && !value.host) return false;
  if (!value.shape) return kIndices.Has(value.type) || value.type == DataType::kBool;
  const Shape& shape = *value.shape;
  return shape.size() <= 1 || (IsStatic(shape) && ElementCount(shape) <= kMaxSmallElements);
}

bool HasBit(uint64_t bits, int number) { return bits >> std::min(number, 63) & 1; }

bool KeepsType(std::string_view op_type, bool of_output, size_t index, DataType type) {
  uint64_t types = kKeptTypes;
  for (const TypeLimit& limit : kTypeLimits) {
    if (limit.op_type == op_type && limit.of_output == of_output && limit.index == index) {
      types = limit.types;
    }
  }
  return HasBit(types, static_cast<int>(type));
}

void CheckKept(const Node& node, const std::string& name, const Graph& graph) {
  const char* const left_out = " was left out of this build by its operator configuration";
  const uint64_t opsets = KeptOpsets(name);
  if (opsets == 0) Refuse(Cause::kLeftOut, "the operator ", node.op_type, left_out);
  if (!HasBit(opsets, node.opset))
    Refuse(Cause::kLeftOut, node.op_type, " of opset ", node.opset, left_out);
  for (const bool of_output : {false, true}) {
    const std::vector<ValueId>& ids = of_output ? node.outputs : node.inputs;
    for (size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] == kNoValue || !kImportedTypes.Has(graph.TypeOf(ids[i]))) continue;
      if (!KeepsType(name, of_output, i, graph.TypeOf(ids[i]))) {
        Refuse(Cause::kLeftOut, node.op_type, " for ", Name(graph.TypeOf(ids[i])), left_out);
      }
    }
  }
}

std::pair<int, int> OpsetsOf(std::string_view name) {
  if (name.find(':') != std::string_view::npos) return {kOtherOpset, kOtherOpset};
  return {kOldestOpset, kNewestOpset};
}

const Importer& FindImporter(const Node& node, const Graph& graph) {
  const std::string name = node.domain.empty() ? node.op_type : node.domain + ":" + node.op_type;
  const auto found = Registry().find(name);
  if (found == Registry().end()) {
    Refuse(Cause::kOperator, "the operator ", node.op_type,
           node.domain.empty() ? "" : " of the domain ", node.domain, " is not implemented");
  }
  const auto [oldest, newest] = OpsetsOf(name);
  if (node.opset < oldest || node.version > newest) {
    Refuse(Cause::kOpset, "opset ", node.opset, " is outside the range ", oldest, " to ", newest);
  }
  if (kIsReduced) CheckKept(node, name, graph);
  return found->second;
}

// Checks the types, and says whether all the node's tensors are small.
bool CheckValues(const Node& node, const Graph& graph, const Importer& importer) {
  const TypeSet types{kImportedTypes, importer.takes_nibbles ? kNibbles : TypeSet()};
  bool small = true;
  for (const auto* ids : {&node.inputs, &node.outputs}) {
    for (ValueId id : *ids) {
      if (id == kNoValue) continue;
      if (!types.Has(graph.TypeOf(id))) {
        Refuse(Cause::kType, Name(graph.TypeOf(id)), " values are not supported");
      }
      small = small && IsSmall(graph.values[id]);
    }
  }
  return small;
}

// In every build, so that the conformance suite finds what would break a reduced one.
void CheckDeclared(Graph& graph, const Op& op, const Importer& importer) {
  if (!KindSet{kAlwaysKept, importer.kinds}.Has(op.kind)) {
    Fail("the importer of ", importer.name, " does not declare the kind ", Name(op.kind));
  }
  const Definition& definition = Define(op.kind);
  Definition::Decompose* const emit =
      definition.outline ? definition.outline : definition.decompose;
  if (!emit) return;
  const size_t count = graph.values.size();
  for (const Op& part : PartsOf(graph, op, emit, false)) CheckDeclared(graph, part, importer);
  graph.values.resize(count);
}

// What an importer computes from shapes is small, however large the node's tensors are.
void MarkShapeArithmetic(Graph& graph, size_t first) {
  std::vector<ValueId> derived;
  const auto is_derived = [&](ValueId id) {
    return std::count(derived.begin(), derived.end(), id);
  };
  const auto is_known = [&](ValueId id) { return is_derived(id) || graph.values[id].host; };
  const auto is_extent = [&](ValueId id) {
    return is_derived(id) || (graph.TypeOf(id) == DataType::kInt64 && graph.RankOf(id) == 1);
  };
  for (auto op = graph.ops.begin() + first; op != graph.ops.end(); ++op) {
    const std::vector<ValueId>& ids = op->inputs;
    if (Is(*op, kMeasures) || (std::all_of(ids.begin(), ids.end(), is_known) &&
                               std::any_of(ids.begin(), ids.end(), is_extent))) {
      op->small = true;
      derived.push_back(op->output);
    }
  }
}

}  // namespace

void ImporterRegistration::Add(const Importer& importer) {
  Registry().emplace(importer.name, importer);
}

std::vector<ImportedOperator> ImportedOperators() {
  std::vector<ImportedOperator> operators;
  for (const auto& [op_type, importer] : Registry()) {
    ImportedOperator entry{op_type, importer.kind, importer.kinds, {}, {}};
    const auto [oldest, newest] = OpsetsOf(op_type);
    for (int opset = oldest; opset <= newest; ++opset) {
      if (HasBit(KeptOpsets(op_type), opset)) entry.opsets.push_back(opset);
    }
    const bool by_output =
        op_type == "Where" || op_type == "ConstantOfShape" || op_type == "OneHot";
    for (const TypeInfo& info : kTypeTable) {
      if (importer.types.Has(info.type) && KeepsType(op_type, by_output, 0, info.type)) {
        entry.types = {entry.types, info.type};
      }
    }
    if (!entry.opsets.empty()) operators.push_back(std::move(entry));
  }
  return operators;
}

bool IsReducedBuild() { return kIsReduced; }

void ImportNode(const Node& node, Graph& graph) {
  const Importer& importer = FindImporter(node, graph);
  Op origin;
  origin.node = node.Label();
  origin.small = CheckValues(node, graph, importer);

  const size_t first = graph.ops.size();
  Builder builder(node, importer.kind, graph, origin);
  importer.import(builder);
  if (!node.domain.empty()) builder.RefuseUnread();
  MarkShapeArithmetic(graph, first);

  std::vector<ValueId> produced;
  for (size_t i = first; i < graph.ops.size(); ++i) {
    CheckDeclared(graph, graph.ops[i], importer);
    for (ValueId id : graph.ops[i].Outputs()) produced.push_back(id);
  }
  std::sort(produced.begin(), produced.end());
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.HasOutput(i) &&
        !std::binary_search(produced.begin(), produced.end(), node.outputs[i])) {
      Refuse(Cause::kAttribute, "its optional output ", i, " is not implemented");
    }
  }
}

}  // namespace epforge
