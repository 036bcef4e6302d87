#include "ort/provider.h"

#include <cctype>

#include "ort/exclusions.h"
#include "ort/fused_node.h"
#include "ort/identity.h"
#include "ort/partitioner.h"
#include "ort/report.h"

namespace epforge {
namespace {

Options ReadOptions(const OrtSessionOptions* session_options) {
  std::string prefix = Text("ep.", kIdentity.provider_name, ".");
  for (char& c : prefix) c = std::tolower(static_cast<unsigned char>(c));
  const Owned<OrtKeyValuePairs> entries(
      Get<OrtKeyValuePairs*>(Ort().GetSessionOptionsConfigEntries, session_options),
      Ort().ReleaseKeyValuePairs);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  Ort().GetKeyValuePairs(entries.get(), &keys, &values, &count);
  std::map<std::string, std::string> given;
  // That session has no nodes, and must not write the real one's report or repeat its warnings.
  if (Ort().GetKeyValue(entries.get(), kReadingReplacements)) count = 0;
  for (size_t i = 0; i < count; ++i) {
    const std::string_view key = keys[i];
    if (key.substr(0, prefix.size()) == prefix) given.emplace(key.substr(prefix.size()), values[i]);
  }
  return Options(std::move(given));
}

class Provider : public OrtEp {
 public:
  Provider(std::shared_ptr<Device> device, const OrtSessionOptions* session_options,
           Options options)
      : OrtEp{},
        device_(std::move(device)),
        session_options_(CopyOf(session_options)),
        exclusions_(options) {
    const uint64_t actual = device_->Info().id;
    const uint64_t given = options.TakeNumber("device_id").value_or(actual);
    if (given != actual) {
      Fail("The provider option device_id is '", std::to_string(given), "', but the ORT device ",
           "that was chosen first is device ", actual, ". Pick from get_ep_devices() the one ",
           "whose ep_metadata has the device_id that you want, or make only that one visible with ",
           kVendor.device_selector, ".");
    }
    dumps_plans_ = options.TakeFlag("dump_graphs");
    assigns_only_ = options.TakeFlag("assign_only");
    std::optional<std::string> report_path = options.TakeText("report_file");
    backend_ = device_->CreateBackend(options);
    options.Finish();
    report_.emplace(std::move(report_path));

    ort_version_supported = kOrtVersion;
    GetName = [](const OrtEp*) noexcept { return kIdentity.provider_name; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* info) noexcept {
      return Guard([&] { static_cast<Provider*>(self)->Claim(graph, info); });
    };
    Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
                 OrtNodeComputeInfo** partitions, OrtNode**) noexcept {
      return Guard(
          [&] { static_cast<Provider*>(self)->Load(graphs, fused_nodes, count, partitions); });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** partitions, size_t count) noexcept {
      for (size_t i = 0; i < count; ++i) delete static_cast<FusedNode*>(partitions[i]);
    };
  }

 private:
  void Claim(const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
    ModelConstants constants({graph}, session_options_.get(), SharesMemory());
    const Model model(graph, OutputsOf(graph), constants);
    const std::string key = KeyOf(graph);
    std::vector<std::optional<Refusal>> excluded = exclusions_.Find(key, model.nodes);
    for (size_t i = 0; i < excluded.size(); ++i) {
      if (!excluded[i]) excluded[i] = model.ObstacleTo(model.nodes[i]);
    }
    // Subgraphs are offered before the graph that holds them.
    if (Get<const OrtNode*>(Ort().Graph_GetParentNode, graph)) {
      weight_numbers_.ExpectSubgraphs();
    } else {
      exclusions_.WarnOfUnknownNodes();
    }
    Partitioning partitioning =
        PartitionNodes(model.nodes, model.graph, *backend_, excluded, SharesMemory());
    for (const std::vector<size_t>& group : partitioning.groups) {
      if (const std::optional<Refusal> refusal = exclusions_.OfPartition(group.size())) {
        for (size_t index : group) {
          excluded[index] = refusal;
          partitioning.refusals.emplace_back(index, *refusal);
        }
      } else if (!group.empty()) {
        assigns_only_ ? Assign(model, group, support) : Fuse(model, group, support);
      }
    }
    for (size_t i = 0; i < excluded.size(); ++i) {
      if (excluded[i]) exclusions_.Remember(key, model.nodes[i], *excluded[i]);
    }
    report_->AddRefusals(key, model.nodes, partitioning.refusals);
    report_->Write();
  }

  bool SharesMemory() const { return device_->Memory() == nullptr; }

  void Fuse(const Model& model, const std::vector<size_t>& group,
            OrtEpGraphSupportInfo* support) const {
    // A backend takes its own copy of the weights, and ORT then drops them, all or none. A table
    // in host memory needs no copy, and so is looked up in a partition for which ORT keeps it.
    const bool borrows = SharesMemory() && IsTableLookup(model.nodes[group[0]], model.graph);
    const OrtNodeFusionOptions fusion{
        kOrtVersion, /*drop_constant_initializers=*/!model.needs_constants_as_inputs && !borrows};
    std::vector<const OrtNode*> handles;
    for (size_t index : group) handles.push_back(model.handles[index]);
    Check(OrtPlugins().EpGraphSupportInfo_AddNodesToFuse(support, handles.data(), handles.size(),
                                                         &fusion));
  }

  // ORT cannot run nodes that were claimed one by one, but it can write out the graph with them.
  void Assign(const Model& model, const std::vector<size_t>& group,
              OrtEpGraphSupportInfo* support) {
    std::vector<const Node*> nodes;
    for (size_t index : group) {
      Check(OrtPlugins().EpGraphSupportInfo_AddSingleNode(support, model.handles[index]));
      nodes.push_back(&model.nodes[index]);
    }
    report_->AddPartition(nodes);
  }

  void Load(const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
            OrtNodeComputeInfo** results) {
    ModelConstants constants({graphs, graphs + count}, session_options_.get(), SharesMemory(),
                             &weight_numbers_);
    const auto numbering = [&](const std::string& recipe) {
      return weight_numbers_.OfDerived(recipe);
    };
    std::vector<std::unique_ptr<FusedNode>> partitions;
    for (size_t i = 0; i < count; ++i) {
      Model model(graphs[i], OutputsOf(fused_nodes[i]), constants);
      std::vector<const Node*> nodes;
      for (const Node& node : model.nodes) nodes.push_back(&node);
      report_->AddPartition(nodes);
      partitions.push_back(std::make_unique<FusedNode>(std::move(model), fused_nodes[i], device_,
                                                       backend_, plan_bytes_, numbering,
                                                       dumps_plans_));
    }
    report_->Write();
    for (size_t i = 0; i < count; ++i) results[i] = partitions[i].release();
  }

  const std::shared_ptr<Device> device_;
  const Owned<OrtSessionOptions> session_options_;
  Exclusions exclusions_;
  WeightNumbers weight_numbers_;
  const std::shared_ptr<PlanBytes> plan_bytes_ = std::make_shared<PlanBytes>(0);
  std::shared_ptr<Backend> backend_;
  bool assigns_only_ = false;
  bool dumps_plans_ = false;
  std::optional<Report> report_;
};

}  // namespace

OrtEp* CreateProvider(std::shared_ptr<Device> device, const OrtSessionOptions* session_options) {
  return new Provider(std::move(device), session_options, ReadOptions(session_options));
}

void DestroyProvider(OrtEp* provider) { delete static_cast<Provider*>(provider); }

}  // namespace epforge
