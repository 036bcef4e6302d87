#include <algorithm>
#include <cinttypes>
#include <cmath>
#include <cstring>

#include "core/plan.h"
#include "core/stream.h"

namespace cann_emulator {
namespace {

constexpr size_t kOperandAlignment = 32;

const Tensor& FirstOutput(const Plan& plan) {
  const auto is_output = [](const Plan::Operand& operand) { return operand.is_output; };
  return std::find_if(plan.operands.begin(), plan.operands.end(), is_output)->descriptor.tensor;
}

// Grows with the output, so that a caller cannot get by with the size of another shape.
uint64_t WorkspaceSize(const Plan& plan) {
  const uint64_t elements = FirstOutput(plan).size();
  return elements == 0 ? 0 : 1024 + elements / 32 * 32;
}

void RequireKernelsPackage() {
  const Settings& settings = TheSettings();
  if (settings.kernels == Kernels::kMissing) {
    Decline(kNoKernelsPackage, "the kernels package is not installed");
  }
  if (settings.kernels == Kernels::kOtherChip) {
    Decline(kKernelNotFound, "the kernels package has nothing for %s", settings.soc);
  }
}

void CheckAddress(Range range, int device, const char* what) {
  if (range.size == 0) return;
  Resolve(range, device, what, kInvalidArgument);
  if (range.address % kOperandAlignment != 0) {
    Violate(ACL_ERROR_RT_ADDR_UNALIGNED, "%s is not aligned to 32 bytes", what);
  }
}

// CANN 8.5 keeps a thread's launches under a key without the device, but with that device's
// kernels. This is stricter, and tells calls apart by their operator alone.
void CheckThreadsCache(const Plan& plan) {
  if (plan.is_repeatable) return;
  thread_local std::map<std::pair<int64_t, std::string>, int> devices;
  const auto first = devices.emplace(std::pair(TheProcess().resets, plan.name), plan.device).first;
  Require(first->second == plan.device, "this thread has launched the operator on another device");
}

void CheckArgumentsLive(const Plan& plan) {
  const Objects& objects = TheObjects();
  for (const void* handle : plan.arguments) {
    Require(objects.tensors.Has(handle) || objects.scalars.Has(handle) ||
                objects.int_arrays.Has(handle) || objects.tensor_lists.Has(handle),
            "an argument of the executor was destroyed before the launch");
  }
}

bool IsSameView(const Descriptor& first, const Descriptor& second) {
  if (first.view.address != second.view.address || first.view.size != second.view.size ||
      first.tensor.size() != second.tensor.size()) {
    return false;
  }
  return (first.tensor.IsDense() && second.tensor.IsDense()) ||
         first.tensor.strides == second.tensor.strides;
}

void CheckOperands(const Plan& plan) {
  for (const Plan::Operand& operand : plan.operands) {
    const Descriptor& descriptor = operand.descriptor;
    if (descriptor.view.size != 0) CheckAddress(descriptor.storage, plan.device, operand.name);
    if (!operand.is_output) continue;
    for (const Plan::Operand& other : plan.operands) {
      if (&other == &operand || !descriptor.view.Overlaps(other.descriptor.view)) continue;
      if (plan.is_elementwise && IsSameView(descriptor, other.descriptor)) continue;
      Violate(kInvalidArgument, "%s overlaps %s", operand.name, other.name);
    }
  }
}

void CheckWorkspace(const Plan& plan, Range workspace, const Stream& stream) {
  if (workspace.size < plan.workspace_size) {
    Violate(kInvalidArgument, "the workspace has %zu bytes, but %" PRIu64 " were asked for",
            workspace.size, plan.workspace_size);
  }
  if (plan.workspace_size == 0) return;
  CheckAddress(workspace, plan.device, "the workspace");
  for (const Plan::Operand& operand : plan.operands) {
    if (workspace.Overlaps(operand.descriptor.view)) {
      Violate(kInvalidArgument, "the workspace overlaps %s", operand.name);
    }
  }
  if (!stream.capture) RequireUnsharedWorkspace(workspace, stream);
}

void Spoil(const Tensor& tensor) {
  std::vector<double> values = Read<double>(tensor);
  for (double& value : values) {
    value = tensor.type == ACL_BOOL ? value == 0 : value + std::fabs(value) + 1;
  }
  Write(values, tensor);
}

// A 310P and the first 910 write whole blocks of 32 bytes to an output that ends its storage.
size_t Overrun(const Plan& plan, const Plan::Operand& operand) {
  const Descriptor& output = operand.descriptor;
  const uintptr_t end = output.view.address + output.view.size;
  if (!operand.is_output || !plan.chip.IsIn(k310P | k910) || !output.tensor.IsDense() ||
      end != output.storage.address + output.storage.size) {
    return 0;
  }
  return std::min(-end % kOperandAlignment, BytesFrom(end));
}

Task MakeTask(const std::shared_ptr<Plan>& plan, uintptr_t workspace) {
  Task task{plan->name, {}, {workspace, plan->workspace_size}, nullptr};
  std::vector<size_t> overruns;
  for (const Plan::Operand& operand : plan->operands) {
    const Range view = operand.descriptor.view;
    overruns.push_back(Overrun(*plan, operand));
    task.accesses.push_back(
        {operand.name, {view.address, view.size + overruns.back()}, plan->device});
  }
  task.accesses.push_back({"the workspace", task.workspace, plan->device});
  const bool is_wrong = TheSettings().wrong_result == plan->name;
  task.run = [plan, is_wrong, overruns](const std::vector<Bytes>& bytes) {
    if (FirstOutput(*plan).size() == 0) return;
    std::memset(bytes.back().get(), kPoison, plan->workspace_size);
    const Operands operands(bytes);
    plan->kernel(operands);
    for (size_t i = 0; i < overruns.size(); ++i) {
      std::fill_n(bytes[i].get() + plan->operands[i].descriptor.view.size, overruns[i],
                  std::byte{kPoison});
    }
    if (is_wrong) Spoil(operands(FirstOutput(*plan)));
  };
  return task;
}

}  // namespace

aclnnStatus Prepare(const char* function, Arguments arguments, uint64_t* workspace_size,
                    aclOpExecutor** executor, Callback<Plan&> make_plan) {
  return Call(function, kOperatorInternalError, [&] {
    Plan plan;
    plan.name.assign(function, std::strlen(function) - std::strlen("GetWorkspaceSize"));
    plan.device = CurrentContext().device;
    plan.chip = TheSettings().chip;
    if (workspace_size == nullptr || executor == nullptr) {
      Violate(kNullArgument, "workspaceSize or executor is null");
    }
    try {
      make_plan(plan);
      RequireKernelsPackage();
      if (TheSettings().refuse == plan.name) Decline(kInvalidArgument, "it is set to be refused");
    } catch (const Failure& failure) {
      LogCall(plan.name, arguments, failure.code);
      throw;
    }
    plan.logged = LogCall(plan.name, arguments, ACL_SUCCESS);
    for (const Argument& argument : arguments) {
      if (const auto* tensor = std::get_if<const aclTensor*>(&argument.value)) {
        plan.signature.push_back(*tensor);
      }
    }
    *workspace_size = plan.workspace_size = WorkspaceSize(plan);
    *executor = static_cast<aclOpExecutor*>(TheObjects().executors.Add(std::move(plan)));
  });
}

aclnnStatus Launch(const char* name, void* workspace, uint64_t workspace_size,
                   aclOpExecutor* executor, aclrtStream stream_handle) {
  return ReleasingCall(name, kOperatorRuntimeError, [&](bool is_planted) {
    if (executor == nullptr) Violate(kNullArgument, "the executor is null");
    const std::shared_ptr<Plan> plan = TheObjects().executors.Get(executor);
    if (!plan->is_repeatable) TheObjects().executors.Remove(executor);
    if (is_planted) return;

    const std::shared_ptr<Stream> stream = FindStream(stream_handle);
    Require(plan->name == name, "the executor was made for another operator");
    Require(plan->device == CurrentContext().device, "the executor was made on another device");
    CheckArgumentsLive(*plan);
    CheckOperands(*plan);
    const auto address = reinterpret_cast<uintptr_t>(workspace);
    CheckWorkspace(*plan, {address, workspace_size}, *stream);
    CheckThreadsCache(*plan);
    Enqueue(*stream, MakeTask(plan, address));
    if (plan->logged) CountLaunch(*plan->logged);
    Count("launches");
    Count("launches." + std::to_string(plan->device));
  });
}

}  // namespace cann_emulator
