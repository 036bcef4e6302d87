// The temporary memory of an XNNPACK runtime, which each run lends it from the session's arena.
#pragma once

#include <xnnpack.h>

#include <memory>

namespace epforge::xnnpack {

// XNNPACK would give each runtime memory of its own, for each shape of each partition. Here it
// plans in a workspace that claims to be endless and has no memory, so its addresses are mere
// offsets.
class Workspace {
 public:
  Workspace();

  xnn_workspace_t get() const { return handle_.get(); }
  // What `runtime` needs, once it has been reshaped.
  size_t BytesFor(xnn_runtime_t runtime) const;
  // For the runtime's next setup.
  void MoveTo(char* memory, xnn_runtime_t runtime);

 private:
  std::unique_ptr<xnn_workspace, xnn_status (*)(xnn_workspace_t)> handle_;
  uintptr_t origin_ = 0;
};

}  // namespace epforge::xnnpack
