#pragma once

#include "ort/model.h"
#include "ort/plan_cache.h"

namespace epforge {

// A group of nodes that ORT has fused into one, with a plan for each recent set of shapes.
class Partition : public OrtNodeComputeInfo {
 public:
  Partition(Model model, const OrtNode* fused_node, std::shared_ptr<Device> device,
            std::shared_ptr<Backend> backend, std::shared_ptr<PlanBytes> plan_bytes,
            bool dumps_plans);

 private:
  void Run(OrtKernelContext* context);
  std::shared_ptr<const Graph> Specialized(const std::vector<Value>& inputs) const;

  const std::shared_ptr<Device> device_;
  const int device_id_;
  const std::shared_ptr<Backend> backend_;
  const bool dumps_plans_;
  // For failures that belong to no single node.
  std::string label_;
  Graph graph_;
  std::vector<bool> determines_shapes_;
  std::unique_ptr<Weights> weights_;
  PlanCache plans_;
};

}  // namespace epforge
