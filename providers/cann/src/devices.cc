// The provider's side of backend.h.

#include "compiled/archive.h"
#include "device/device_backend.h"
#include "graph/log.h"
#include "graph/text.h"
#include "kernels/block_weights.h"
#include "kernels/registry.h"
#include "kernels/rewrites.h"
#include "probe.h"
#include "stream.h"

namespace epforge {
namespace cann {
namespace {

// Whether `enable_cann_graph` is set and can be had.
bool TakeCapture(Options& options, const Chip& chip) {
  if (!options.TakeFlag("enable_cann_graph")) return false;
  if (Acl().can_capture && chip.limits().can_capture) return true;
  LogWarning(Text("The provider option enable_cann_graph has no effect: ",
                  Acl().can_capture ? chip.name() : "this CANN", " cannot capture.")
                 .c_str());
  return false;
}

class CannKernels final : public Kernels {
 public:
  CannKernels(std::shared_ptr<Npu> npu, const std::string& soc, Options& options)
      : npu_(std::move(npu)),
        chip_(soc, options),
        captures_(TakeCapture(options, chip_)),
        probe_(*npu_, chip_, captures_) {}

  bool captures() const { return captures_; }
  MemoryRules Rules() const override { return kMemoryRules; }

  void Check(const Graph& graph, const Op& op) const override {
    CheckKernel(graph, op, chip_);
    probe_.Check(graph, op);
  }

  void Rewrite(Graph& graph) const override { StackHeads(graph); }

  void RewriteLoaded(Graph& graph) const override {
    DecomposeUnpackable(graph);
    JoinProducts(graph, *this);
  }

  std::optional<Packing> PackingOf(const Graph& graph, const Op& op) const override {
    const Packer* packer = PackerOf(op);
    return packer ? packer->packing(graph, op, chip_) : std::nullopt;
  }

  int64_t Pack(const Graph& graph, const Op& op, const Keep& keep) override {
    const auto binding = npu_->Bind();
    return PackerOf(op)->pack(graph, op, chip_, keep);
  }

  // The precision decides only what each session packs and launches for itself.
  std::optional<std::string> CompiledOptions() const override { return ""; }

  // The other forms depend on the precision, or are objects that only CANN can make.
  std::optional<Packing> SavedPackingOf(const Graph& graph, const Op& op) const override {
    if (op.kind != OpKind::kBlockMatMul) return {};
    return Packing{static_cast<int64_t>(op.inputs.size()) - 1,
                   Text(Name(graph.TypeOf(op.output)), Print(op.attributes))};
  }

  void Save(const Graph& graph, const Op& op, int64_t, ArchiveWriter& archive) const override {
    archive.Put("BLCK", PackBlocks(graph, op));
  }

  int64_t Restore(const Graph& graph, const Op& op, ArchiveReader& archive,
                  const Keep& keep) override {
    const std::vector<char> bytes = archive.TakeList<char>("BLCK", BytesOfPanels(graph, op));
    return reinterpret_cast<int64_t>(keep(bytes.data(), bytes.size()));
  }

  std::unique_ptr<Stream> CreateStream() override {
    return cann::CreateStream(npu_, chip_, captures_);
  }

 private:
  const std::shared_ptr<Npu> npu_;
  Chip chip_;
  std::atomic<bool> captures_;
  mutable Probe probe_;
};

DeviceSettings TakeSettings(Options& options, bool captures) {
  const DeviceSettings settings{MemoryLimit::Take(options, "npu_mem_limit"), captures};
  // Those of ORT's built-in provider that steer its arena or Huawei's graph compiler.
  for (const char* name : {"arena_extend_strategy", "enable_cann_subgraph", "dump_om_model",
                           "op_select_impl_mode", "optypelist_for_implmode"}) {
    options.Ignore(name);
  }
  return settings;
}

constexpr const char* kFloat16ChipHint =
    "This chip multiplies only in float16, so float32's results take it several products. The "
    "provider option precision_mode=allow_fp32_to_fp16 is faster, and keeps about three digits.";

class CannDevice final : public Device {
 public:
  CannDevice(int id, const std::string& soc)
      : info_{id, soc, "fp32", IsFloat16Chip(soc) ? kFloat16ChipHint : ""},
        npu_(std::make_shared<Npu>(id)),
        pool_(std::make_shared<Pool>(npu_)) {}

  DeviceInfo Info() const override { return info_; }
  DeviceMemory* Memory() override { return pool_.get(); }

  std::unique_ptr<Backend> CreateBackend(Options& options) override {
    auto kernels = std::make_unique<CannKernels>(npu_, info_.chip, options);
    const DeviceSettings settings = TakeSettings(options, kernels->captures());
    // A device that cannot be opened fails the session, and not its first run.
    Naming(Text("Cannot open device ", info_.id), [&] { npu_->Bind(); });
    return CreateDeviceBackend(pool_, std::move(kernels), settings);
  }

 private:
  const DeviceInfo info_;
  const std::shared_ptr<Npu> npu_;
  const std::shared_ptr<Pool> pool_;
};

std::vector<std::shared_ptr<Device>> ListDevices() {
  LoadCann();
  InitializeAcl();
  uint32_t count = 0;
  CALL_ACL(aclrtGetDeviceCount, &count);
  if (count == 0) {
    Fail("CANN sees no device. Check the driver, the permissions of /dev/davinci* and ",
         kVendor.device_selector, ". `epforge doctor` does that.");
  }
  const char* soc = Acl().aclrtGetSocName();
  if (!soc) Fail(DescribeNull("aclrtGetSocName"), ". `epforge doctor` checks the driver.");
  std::vector<std::shared_ptr<Device>> devices;
  for (uint32_t id = 0; id < count; ++id) devices.push_back(std::make_shared<CannDevice>(id, soc));
  return devices;
}

}  // namespace
}  // namespace cann

const Vendor kVendor{"Huawei", 0x19e5, DeviceKind::kNpu, "ASCEND_RT_VISIBLE_DEVICES"};

std::vector<std::shared_ptr<Device>> OpenDevices() { return cann::ListDevices(); }

TypeSet SupportedTypes(OpKind kind) { return cann::KernelRegistration::TypesOf(kind); }

}  // namespace epforge
