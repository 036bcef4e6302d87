#include "kernels/registry.h"

#include <map>
#include <utility>

#include "ops/emitter.h"

namespace epforge::cann {
namespace {

std::optional<std::string> WhyUnavailable(const char* name) {
  const Operator function(name);
  if (!function.prepare || !function.launch) return Text("the installed CANN lacks aclnn", name);
  const std::string_view undeclared = EPFORGE_CANN_UNDECLARED_OPERATORS;
  if (undeclared.find(Text(" aclnn", name, " ")) == std::string_view::npos) return {};
  return Text("the CANN headers of this build lack aclnn", name);
}

// Why each kernel that cannot run with this CANN cannot.
std::map<OpKind, std::string> FindUnavailable() {
  std::map<OpKind, std::string> reasons;
  for (const auto& [kind, kernel] : KernelRegistration::All()) {
    std::vector<const char*> needs{"InplaceCopy", "InplaceFillScalar"};
    needs.insert(needs.end(), kernel.needs.begin(), kernel.needs.end());
    for (const char* name : needs) {
      if (const auto reason = WhyUnavailable(name)) reasons[kind] = *reason;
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

Program Describe(const Operation& operation, Chip& chip, const Occasion& occasion) {
  Launcher launcher(operation, chip, occasion);
  KernelRegistration::Of(launcher.op.kind).launch(launcher);
  return std::move(launcher.program);
}

void RequireFusedKernels(const Chip& chip) {
  if (!chip.has_fused_kernels()) Refuse(Cause::kChip, chip.name(), " has no kernel for it");
}

bool HasOperator(const char* name) { return !WhyUnavailable(name); }

const Packer* PackerOf(const Op& op) {
  const Kernel* kernel = KernelRegistration::Find(op.kind);
  return kernel ? kernel->packer : nullptr;
}

void DecomposeUnpackable(Graph& graph) {
  for (Op& op : std::exchange(graph.ops, {})) {
    const Packer* packer = PackerOf(op);
    if (!packer || !packer->can_hold || packer->can_hold(graph, op)) {
      graph.ops.push_back(std::move(op));
      continue;
    }
    for (Op& part : PartsOf(graph, op, Define(op.kind).decompose, /*knows_shapes=*/false)) {
      graph.ops.push_back(std::move(part));
    }
  }
}

}  // namespace epforge::cann
