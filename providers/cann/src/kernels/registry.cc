#include "kernels/registry.h"

#include <map>

namespace epforge::cann {
namespace {

// Why each kernel that cannot run with this CANN cannot.
std::map<OpKind, std::string> FindUnavailable() {
  const std::string_view undeclared = EPFORGE_CANN_UNDECLARED_OPERATORS;
  std::map<OpKind, std::string> reasons;
  for (const auto& [kind, kernel] : KernelRegistration::All()) {
    std::vector<const char*> needs{"InplaceCopy", "InplaceFillScalar"};
    needs.insert(needs.end(), kernel.needs.begin(), kernel.needs.end());
    for (const char* name : needs) {
      const Operator function(name);
      if (!function.prepare || !function.launch) {
        reasons[kind] = Text("the installed CANN lacks aclnn", name);
      } else if (undeclared.find(Text(" aclnn", name, " ")) != std::string_view::npos) {
        reasons[kind] = Text("the CANN headers of this build lack aclnn", name);
      }
    }
  }
  return reasons;
}

}  // namespace

void CheckKernel(const Graph& graph, const Op& op, const Chip& chip) {
  const TypeSet types{OperandType(graph, op), graph.TypeOf(op.output)};
  if (chip.is_float16_chip() && types.Has(DataType::kBfloat16)) {
    Refuse(Cause::kChip, chip.name(), " has no bfloat16");
  }
  const Kernel& kernel = KernelRegistration::Require(graph, op);
  static const std::map<OpKind, std::string> unavailable = FindUnavailable();
  if (const auto found = unavailable.find(op.kind); found != unavailable.end()) {
    Refuse(Cause::kLibrary, found->second);
  }
  CheckRank(graph, op, kMaxRank, "CANN");
  if (kernel.check) kernel.check(graph, op, chip);
}

}  // namespace epforge::cann
