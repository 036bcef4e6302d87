#pragma once

#include "exec/partition.h"
#include "ort/model.h"

namespace epforge {

// A partition, fitted to the node that ORT has made of it.
struct FittedPartition {
  // For failures that belong to no single node.
  std::string label;
  Loaded loaded;
  // For each of the partition's inputs, which of that node's it is.
  std::vector<size_t> slots;
};

// Is shown a partition's label and what was loaded, while the constants are at hand.
using Inspector = std::function<void(const std::string& label, const Loaded&)>;

// Imports the nodes that ORT has fused into `node`, and loads them.
FittedPartition LoadNodes(Model model, const OrtNode* node, Device& device, Backend& backend,
                          WeightNumbering numbering, const Inspector& inspect);

// A group of nodes that ORT has fused into one. It hands ORT's tensors to the partition's plans.
class FusedNode : public OrtNodeComputeInfo {
 public:
  FusedNode(FittedPartition partition, std::shared_ptr<Device> device,
            std::shared_ptr<Backend> backend, std::shared_ptr<PlanBytes> plan_bytes,
            bool dumps_plans);

 private:
  void Run(OrtKernelContext* context);

  const std::shared_ptr<Device> device_;
  const int device_id_;
  const Backend& backend_;
  const std::string label_;
  const std::vector<size_t> slots_;
  Partition partition_;
};

}  // namespace epforge
