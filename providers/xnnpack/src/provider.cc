// The provider's one device, and its options.

#include <cpuinfo.h>

#include "kernels/registry.h"
#include "partition.h"
#include "x86/microkernels.h"

namespace epforge {
namespace xnnpack {
namespace {

constexpr uint64_t kMaxPrivateThreads = 1024;
// Each run has an arena of its own, and more runs than cores gain nothing.
constexpr size_t kMinRunsAtOnce = 4;

class XnnpackBackend final : public Backend {
 public:
  explicit XnnpackBackend(std::shared_ptr<Session> session) : session_(std::move(session)) {}

  void Check(const Graph& graph, const Op& op) const override {
    if (op.kind == OpKind::kReshape) return;
    const Kernel& kernel = KernelRegistration::Require(graph, op);
    if (kernel.check) kernel.check(graph, op);
  }

  std::unique_ptr<Weights> Load(const Graph& graph) override {
    return LoadPartition(session_, graph);
  }

 private:
  const std::shared_ptr<Session> session_;
};

class Processor final : public Device {
 public:
  DeviceInfo Info() const override {
    const cpuinfo_package* package = cpuinfo_get_package(0);
    return {0, package && package->name[0] ? package->name : "CPU", "fp32"};
  }

  DeviceMemory* Memory() override { return nullptr; }

  std::unique_ptr<Backend> CreateBackend(Options& options) override {
    const uint64_t threads = options.TakeNumber("intra_op_num_threads").value_or(0);
    if (threads > kMaxPrivateThreads) {
      Fail("The provider option intra_op_num_threads is '", std::to_string(threads),
           "'. Give at most ", kMaxPrivateThreads, ", or 0 for the session's own threads.");
    }
    const bool winograd = options.TakeFlag("winograd", true);
    return std::make_unique<XnnpackBackend>(std::make_shared<Session>(threads, winograd));
  }
};

}  // namespace

Session::Session(size_t private_threads, bool allows_winograd)
    : winograd(allows_winograd),
      pool(private_threads ? std::make_unique<PrivatePool>(private_threads) : nullptr),
      threads(private_threads ? private_threads : CoreCount()),
      arenas(std::max(CoreCount(), kMinRunsAtOnce)),
      weights(allows_winograd) {}

}  // namespace xnnpack

const Vendor kVendor{"XNNPACK", 0, DeviceKind::kCpu, ""};

std::vector<std::shared_ptr<Device>> OpenDevices() {
  xnnpack::Check(xnn_initialize(nullptr), "xnn_initialize");
  static std::once_flag once;
  std::call_once(once, xnnpack::x86::InstallMicrokernels);
  return {std::make_shared<xnnpack::Processor>()};
}

TypeSet SupportedTypes(OpKind kind) { return xnnpack::KernelRegistration::TypesOf(kind); }

}  // namespace epforge
