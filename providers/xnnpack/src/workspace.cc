#include "workspace.h"

#include "subgraph.h"
#include "xnnpack/subgraph.h"

namespace epforge::xnnpack {
namespace {

// Calls `visit(pointer, bytes)` for each of the runtime's pointers into its workspace.
template <class Visit>
void ForEachTemporary(xnn_runtime& runtime, const Visit& visit) {
  for (size_t i = 0; i < runtime.num_values; ++i) {
    xnn_value& value = runtime.values[i];
    if (!xnn_value_is_valid(&value) || value.allocation_type != xnn_allocation_type_workspace) {
      continue;
    }
    visit(value.data, xnn_tensor_get_rounded_size(&value));
    if (value.datatype != xnn_datatype_qdint8) continue;
    visit(value.quantization.dynamic_params,
          xnn_tensor_get_rounded_dynamic_quant_param_size(&value));
  }
  for (size_t i = 0; i < runtime.num_ops; ++i) {
    xnn_operator_data& op = runtime.opdata[i];
    if (op.workspace_size > 0) visit(op.workspace, xnn_get_rounded_size(op.workspace_size));
  }
}

}  // namespace

Workspace::Workspace() : handle_(nullptr, xnn_release_workspace) {
  xnn_workspace_t workspace = nullptr;
  EPFORGE_XNN(xnn_create_workspace, &workspace);
  handle_.reset(workspace);
  workspace->size = SIZE_MAX;
}

size_t Workspace::BytesFor(xnn_runtime_t runtime) const {
  size_t end = 0;
  ForEachTemporary(*runtime, [&](const void* pointer, size_t bytes) {
    end = std::max(end, reinterpret_cast<uintptr_t>(pointer) - origin_ + bytes);
  });
  return end + 2 * XNN_EXTRA_BYTES;
}

void Workspace::MoveTo(char* memory, xnn_runtime_t runtime) {
  if (origin_ == reinterpret_cast<uintptr_t>(memory)) return;
  ForEachTemporary(*runtime, [&](auto*& pointer, size_t) {
    void* moved = memory + (reinterpret_cast<uintptr_t>(pointer) - origin_);
    pointer = static_cast<std::remove_reference_t<decltype(pointer)>>(moved);
  });
  origin_ = reinterpret_cast<uintptr_t>(memory);
}

}  // namespace epforge::xnnpack
