#include "ort/provider.h"

#include <cctype>
#include <utility>

#include "graph/log.h"
#include "ort/compilation.h"
#include "ort/compiled_model.h"
#include "ort/exclusions.h"
#include "ort/fused_node.h"
#include "ort/identity.h"
#include "ort/omissions.h"
#include "ort/partitioner.h"
#include "ort/profiler.h"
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

class Provider : public ort25::Provider {
 public:
  Provider(std::shared_ptr<Device> device, const OrtSessionOptions* session_options,
           Options options)
      : ort25::Provider{},
        device_(std::move(device)),
        session_options_(CopyOf(session_options)),
        context_(session_options),
        compatibility_(CompatibilityInfo(*device_)),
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
    const std::string own_options = options.Remaining();
    backend_ = device_->CreateBackend(options);
    options.Finish();
    target_ = TargetOf(*device_, *backend_, own_options);
    report_.emplace(std::move(report_path));

    ort_version_supported = kOrtVersion;
    GetName = [](const OrtEp*) noexcept { return kIdentity.provider_name; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* info) noexcept {
      return Guard([&] { static_cast<Provider*>(self)->Claim(graph, info); });
    };
    Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
                 OrtNodeComputeInfo** partitions, OrtNode** context_nodes) noexcept {
      return Guard([&] {
        static_cast<Provider*>(self)->Load({graphs, graphs + count}, fused_nodes, partitions,
                                           context_nodes);
      });
    };
    GetCompiledModelCompatibilityInfo = [](OrtEp* self, const OrtGraph*) noexcept {
      Provider& provider = *static_cast<Provider*>(self);
      // ORT asks when it has put the compiled model together, just before it writes that. A file
      // that was published sooner could not be taken back: another compilation may use it by then.
      if (const auto file = std::move(provider.side_file_)) {
        LoggingFailure([&] { file->Publish(); });
      }
      return provider.has_compiled_ ? provider.compatibility_.c_str() : "";
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** partitions, size_t count) noexcept {
      for (size_t i = 0; i < count; ++i) delete static_cast<FusedNode*>(partitions[i]);
    };
    if (RunningOrtVersion() < ort25::kVersion) return;
    OfferProfiler([](OrtEp* self, ort25::Profiler** profiler) noexcept {
      const Backend& backend = *static_cast<Provider*>(self)->backend_;
      return Guard([&] { *profiler = epforge::CreateProfiler(backend); });
    });
  }

 private:
  void Claim(const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
    const bool is_subgraph = Get<const OrtNode*>(Ort().Graph_GetParentNode, graph);
    // ORT saves only the main graph's partitions, and only those of its last call of Compile. What
    // is left here stays as it is in the compiled model, and is claimed when that is opened.
    if (Compiles() && (is_subgraph || has_compiled_)) return;
    if (Compiles()) {
      weights_of_subgraphs_ = WeightsOfSubgraphs(graph);
      obstacle_ = FindObstacleToCompiling(graph, session_options_.get());
      if (obstacle_) return ClaimAnyNode(graph, support);
    }

    ModelConstants constants({graph}, session_options_.get(), SharesMemory());
    Model model(graph, OutputsOf(graph), constants);
    ClaimCompiled(model, support);
    const std::string key = KeyOf(graph);
    std::vector<std::optional<Refusal>> excluded = exclusions_.Find(key, model.nodes);
    for (size_t i = 0; i < excluded.size(); ++i) {
      if (!excluded[i]) excluded[i] = model.ObstacleTo(model.nodes[i]);
    }
    if (Compiles()) ExcludeUnwritable(graph, model, excluded);
    // Subgraphs are offered before the graph that holds them.
    if (is_subgraph) {
      weight_numbers_.ExpectSubgraphs();
    } else {
      exclusions_.WarnOfUnknownNodes();
    }
    Partitioning partitioning =
        PartitionNodes(model.nodes, model.graph, *backend_, excluded, BorrowsTables());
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
  bool Compiles() const { return context_.compiles && !assigns_only_; }
  // A compiled model holds its tables with the other weights, under the same checksum.
  bool BorrowsTables() const { return SharesMemory() && !Compiles(); }

  // ORT only logs a failure to claim, and goes on without the provider. So it is made to call
  // `Load`, whose failure reaches the user.
  static void ClaimAnyNode(const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
    for (const OrtNode* node : NodesOf(graph)) {
      const char* provider = Get<const char*>(Ort().Node_GetEpName, node);
      if (provider && *provider) continue;
      return Check(OrtPlugins().EpGraphSupportInfo_AddNodesToFuse(support, &node, 1, nullptr));
    }
  }

  // These stay ordinary nodes in the compiled model, and are claimed when that is opened.
  void ExcludeUnwritable(const OrtGraph* graph, const Model& model,
                         std::vector<std::optional<Refusal>>& excluded) {
    if (const std::optional<std::string> weight = FindDetachedWeight(graph)) {
      const Refusal refusal(
          Cause::kInitializer,
          Text("ONNX Runtime cannot write compiled nodes beside a subgraph that has its own ",
               "weight, such as '", *weight, "'"));
      excluded.assign(excluded.size(), refusal);
      if (std::exchange(has_warned_, true)) return;
      return LogWarning(
          Text("No node is compiled, and this session uses only the CPU: ", refusal.what(),
               ". Move such weights to the main graph, or open the model without compiling it.")
              .c_str());
    }
    const std::set<std::string> untyped = ValuesThatMayLoseTypes(graph, context_.keeps_functions);
    for (size_t i = 0; i < excluded.size(); ++i) {
      for (const OrtValueInfo* output : OutputsOf(model.handles[i])) {
        if (excluded[i] || !output) continue;
        if (!untyped.count(Get<const char*>(Ort().GetValueInfoName, output))) continue;
        excluded[i].emplace(Cause::kUnused,
                            "ONNX Runtime may write no type for its output into a compiled model");
      }
    }
  }

  // Each of our EPContext nodes is a partition by itself.
  void ClaimCompiled(Model& model, OrtEpGraphSupportInfo* support) {
    for (size_t i = 0; i < model.nodes.size(); ++i) {
      if (model.nodes[i].taken || !IsOurContextNode(model.handles[i])) continue;
      model.nodes[i].taken = true;
      if (assigns_only_) {
        Assign(model, {i}, support);
        continue;
      }
      const OrtNodeFusionOptions fusion{kOrtVersion, /*drop_constant_initializers=*/false};
      Check(OrtPlugins().EpGraphSupportInfo_AddNodesToFuse(support, &model.handles[i], 1, &fusion));
    }
  }

  void Fuse(const Model& model, const std::vector<size_t>& group,
            OrtEpGraphSupportInfo* support) const {
    // A backend takes its own copy of the weights, and ORT then drops them, all or none. A table
    // in host memory needs no copy, and so is looked up in a partition for which ORT keeps it.
    const bool borrows = BorrowsTables() && IsTableLookup(model.nodes[group[0]], model.graph);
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

  CompiledModel OpenCompiled(const std::vector<const OrtGraph*>& graphs,
                             const WeightNumbering& numbering) const {
    std::vector<const OrtNode*> nodes;
    for (const OrtGraph* graph : graphs) {
      if (const OrtNode* node = NodesOf(graph)[0]; IsContextNode(node)) nodes.push_back(node);
    }
    if (Compiles() && !nodes.empty()) {
      Fail("The model is compiled already. Open it without ep.context_enable, or compile the ",
           "original model.");
    }
    const Path path = PathOf(graphs[0]);
    return {nodes, path.empty() ? context_.path : path, *backend_, target_, numbering};
  }

  void Load(const std::vector<const OrtGraph*>& graphs, const OrtNode** fused_nodes,
            OrtNodeComputeInfo** results, OrtNode** context_nodes) {
    if (obstacle_) Fail(*obstacle_);
    ModelConstants constants(graphs, session_options_.get(), SharesMemory(), &weight_numbers_);
    const auto numbering = [&](const std::string& recipe) {
      return weight_numbers_.OfDerived(recipe);
    };
    CompiledModel compiled = OpenCompiled(graphs, numbering);
    std::optional<Compilation> compilation;
    if (Compiles()) compilation.emplace(context_, PathOf(graphs[0]), *backend_, target_);

    std::vector<std::unique_ptr<FusedNode>> partitions;
    for (size_t i = 0; i < graphs.size(); ++i) {
      Model model(graphs[i], OutputsOf(fused_nodes[i]), constants);
      std::vector<const Node*> nodes;
      for (const Node& node : model.nodes) nodes.push_back(&node);
      report_->AddPartition(nodes);
      const auto save = [&](const std::string& label, const Loaded& loaded) {
        if (compilation) compilation->Save(fused_nodes[i], label, loaded);
      };
      FittedPartition partition =
          IsContextNode(model.handles[0])
              ? compiled.Take(model.handles[0], fused_nodes[i])
              : LoadNodes(std::move(model), fused_nodes[i], *device_, *backend_, numbering, save);
      partitions.push_back(std::make_unique<FusedNode>(std::move(partition), device_, backend_,
                                                       plan_bytes_, dumps_plans_));
    }
    report_->Write();
    if (compilation) {
      for (Owned<OrtNode>& node : compilation->Finish(weights_of_subgraphs_)) {
        *context_nodes++ = node.release();
      }
      side_file_ = compilation->TakeSideFile();
      has_compiled_ = true;
    }
    for (std::unique_ptr<FusedNode>& partition : partitions) *results++ = partition.release();
  }

  const std::shared_ptr<Device> device_;
  const Owned<OrtSessionOptions> session_options_;
  const ContextSettings context_;
  const std::string compatibility_;
  Exclusions exclusions_;
  WeightNumbers weight_numbers_;
  const std::shared_ptr<PlanBytes> plan_bytes_ = std::make_shared<PlanBytes>(0);
  std::shared_ptr<Backend> backend_;
  Target target_;
  std::set<std::string> weights_of_subgraphs_;
  // Why the model cannot be compiled.
  std::optional<std::string> obstacle_;
  // Until ORT has the compiled model that names it.
  std::unique_ptr<SideFileWriter> side_file_;
  bool has_compiled_ = false;
  bool has_warned_ = false;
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
