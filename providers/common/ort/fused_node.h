#pragma once

#include "exec/partition.h"
#include "ort/model.h"

namespace epforge {

// A group of nodes that ORT has fused into one. It hands ORT's tensors to the partition's plans.
class FusedNode : public OrtNodeComputeInfo {
 public:
  FusedNode(Model model, const OrtNode* node, std::shared_ptr<Device> device,
            std::shared_ptr<Backend> backend, std::shared_ptr<PlanBytes> plan_bytes,
            WeightNumbering numbering, bool dumps_plans);

 private:
  void Run(OrtKernelContext* context);

  const std::shared_ptr<Device> device_;
  const int device_id_;
  // For failures that belong to no single node.
  const std::string label_;
  std::unique_ptr<Partition> partition_;
};

}  // namespace epforge
