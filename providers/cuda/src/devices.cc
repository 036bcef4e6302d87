// The provider's side of backend.h.

#include "compiled/archive.h"
#include "device/device_backend.h"
#include "device/process.h"
#include "ops/block_weights.h"
#include "ops/filters.h"
#include "ops/launcher.h"
#include "passes/elementwise.h"
#include "passes/folding.h"
#include "passes/layout.h"
#include "passes/projections.h"
#include "passes/repeats.h"
#include "tuning/choices.h"

namespace epforge {
namespace cuda {
namespace {

class CudaKernels final : public Kernels {
 public:
  CudaKernels(std::shared_ptr<Gpu> gpu, std::shared_ptr<Settings> settings)
      : gpu_(std::move(gpu)), settings_(std::move(settings)) {}

  MemoryRules Rules() const override { return kMemoryRules; }

  void Check(const Graph& graph, const Op& op) const override {
    const Kernel& kernel = KernelTable<Kernel>::Require(graph, op);
    if (kernel.check) kernel.check(graph, op);
    const auto* window = std::get_if<Window>(&op.attributes);
    if (window && window->kernel.size() > kSpatialAxes) {
      Refuse(Cause::kShape, "it has over three spatial axes");
    }
  }

  std::optional<Packing> PackingOf(const Graph& graph, const Op& op) const override {
    if (op.kind == OpKind::kBlockMatMul) return PackingOfBlocks(graph, op);
    return PackingOfFilters(graph, op);
  }

  int64_t Pack(const Graph& graph, const Op& op, const Keep& keep) override {
    if (op.kind == OpKind::kBlockMatMul) return PackBlocks(graph, op, keep);
    return PackFilters(graph, op, keep);
  }

  // No option changes a loaded graph or a packed weight.
  std::optional<std::string> CompiledOptions() const override { return ""; }

  std::optional<Packing> SavedPackingOf(const Graph& graph, const Op& op) const override {
    if (op.kind == OpKind::kBlockMatMul) return SavedPackingOfBlocks(graph, op);
    return SavedPackingOfFilters(graph, op);
  }

  // Each form is one block, whose address is its handle. The host packs it once more.
  void Save(const Graph& graph, const Op& op, int64_t, ArchiveWriter& archive) const override {
    const Keep write = [&](const void* content, size_t bytes) -> void* {
      archive.Put("PACK", content, bytes);
      return nullptr;
    };
    op.kind == OpKind::kBlockMatMul ? PackBlocks(graph, op, write) : PackFilters(graph, op, write);
  }

  int64_t Restore(const Graph& graph, const Op& op, ArchiveReader& archive,
                  const Keep& keep) override {
    const size_t bytes =
        op.kind == OpKind::kBlockMatMul ? BytesOfBlocks(graph, op) : graph.BytesOf(op.inputs[1]);
    return reinterpret_cast<intptr_t>(keep(archive.TakeList<char>("PACK", bytes).data(), bytes));
  }

  std::string SaveChoices(const Graph& graph) const override { return SaveChoicesFor(graph); }
  void RestoreChoices(const std::string& saved) override { RestoreSavedChoices(saved); }

  void RewriteLoaded(Graph& graph) const override {
    Fold(graph, CanRun());
    JoinProjections(graph, CanRun());
  }

  void Rewrite(Graph& graph) const override {
    InterleaveHeads(graph, CanRun());
    RemoveRepeats(graph);
    FuseActivations(graph, [](const Graph&, const Op& op) { return Is(op, kHasWeights); });
    ToChannelsLast(graph);
    FuseSums(graph, CanRun());
    FuseChains(graph, CanRun());
  }

  std::unique_ptr<Stream> CreateStream() override {
    return std::make_unique<CudaStream>(gpu_, settings_);
  }

 private:
  FusionTest CanRun() const {
    return [this](const Graph& graph, const Op& op) {
      try {
        Check(graph, op);
        return !op.quantized;
      } catch (const Refusal&) {
        return false;
      }
    };
  }

  const std::shared_ptr<Gpu> gpu_;
  const std::shared_ptr<Settings> settings_;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(int id, CUdevice device, const char* name)
      : info_{id, name, "fp32", "", "any GPU"},
        gpu_(std::make_shared<Gpu>(device)),
        pool_(std::make_shared<Pool>(gpu_)) {}

  DeviceInfo Info() const override { return info_; }
  DeviceMemory* Memory() override { return pool_.get(); }

  std::unique_ptr<Backend> CreateBackend(Options& options) override {
    DeviceSettings settings;
    settings.memory_limit = MemoryLimit::Take(options, "gpu_mem_limit");
    settings.capture = options.TakeFlag("enable_cuda_graph", true);
    auto kernels = std::make_unique<CudaKernels>(
        gpu_, std::make_shared<Settings>(options, info_.chip, settings.memory_limit.bytes,
                                         settings.capture));
    // Those of ORT's built-in provider that steer its arena or its choice of algorithms.
    for (const char* name : {"arena_extend_strategy", "cudnn_conv_algo_search",
                             "cudnn_conv_use_max_workspace", "cudnn_conv1d_pad_to_nc1d",
                             "do_copy_in_default_stream", "prefer_nhwc", "fuse_conv_bias"}) {
      options.Ignore(name);
    }
    // A device that cannot be opened fails the session, and not its first run.
    Naming(Text("Cannot open device ", info_.id), [&] {
      const auto binding = gpu_->Bind();
      gpu_->LoadKernels();
    });
    return CreateDeviceBackend(pool_, std::move(kernels), settings);
  }

 private:
  const DeviceInfo info_;
  const std::shared_ptr<Gpu> gpu_;
  const std::shared_ptr<Pool> pool_;
};

void StartDriver() {
  RequireOriginalProcess();
  LoadDriver();
  CALL_NVIDIA(cuInit, 0);
  int version = 0;
  CALL_NVIDIA(cuDriverGetVersion, &version);
  // Within a major version, an older driver runs a newer toolkit's machine code.
  if (version / 1000 < CUDA_VERSION / 1000) {
    Fail("NVIDIA's driver serves CUDA ", version / 1000, ".", version % 1000 / 10,
         ", and this build needs CUDA ", CUDA_VERSION / 1000, ". Upgrade the driver.");
  }
}

// Why this build cannot use the device, or nothing.
std::string FindObstacle(CUdevice device, const char* name) {
  int major = 0;
  int minor = 0;
  CALL_NVIDIA(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  CALL_NVIDIA(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  if (major * 10 + minor >= EPFORGE_CUDA_OLDEST_ARCH) return "";
  return Text("the ", name, " has the architecture ", major * 10 + minor,
              ", and this build's --cuda-arch starts at ", EPFORGE_CUDA_OLDEST_ARCH, ".");
}

std::vector<std::shared_ptr<Device>> ListDevices() {
  StartDriver();
  int count = 0;
  CALL_NVIDIA(cuDeviceGetCount, &count);
  std::string reason = "the driver sees no GPU. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES.";
  std::vector<std::shared_ptr<Device>> devices;
  for (int id = 0; id < count; ++id) {
    CUdevice device = 0;
    char name[256] = "";
    CALL_NVIDIA(cuDeviceGet, &device, id);
    CALL_NVIDIA(cuDeviceGetName, name, sizeof name, device);
    reason = FindObstacle(device, name);
    if (reason.empty()) devices.push_back(std::make_shared<CudaDevice>(id, device, name));
  }
  if (devices.empty()) Fail(reason);
  LoadLibraries();
  WatchProcess();
  return devices;
}

}  // namespace
}  // namespace cuda

const Vendor kVendor{"NVIDIA", 0x10de, DeviceKind::kGpu, "CUDA_VISIBLE_DEVICES"};

std::vector<std::shared_ptr<Device>> OpenDevices() { return cuda::ListDevices(); }

TypeSet SupportedTypes(OpKind kind) { return KernelTable<cuda::Kernel>::TypesOf(kind); }

}  // namespace epforge
