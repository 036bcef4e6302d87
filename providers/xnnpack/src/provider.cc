// The provider's one device, and its options.

#include <cpuinfo.h>

#include <mutex>

#include "architecture.h"
#include "kernels/registry.h"
#include "session.h"
#include "x86/microkernels.h"

namespace epforge {
namespace xnnpack {
namespace {

constexpr uint64_t kMaxPrivateThreads = 1024;

class Processor final : public Device {
 public:
  DeviceInfo Info() const override {
    const cpuinfo_package* package = cpuinfo_get_package(0);
    return {0, package && package->name[0] ? package->name : "CPU", "fp32", "", Architecture()};
  }

  DeviceMemory* Memory() override { return nullptr; }

  std::unique_ptr<Backend> CreateBackend(Options& options) override {
    const uint64_t threads = options.TakeNumber("intra_op_num_threads").value_or(0);
    if (threads > kMaxPrivateThreads) {
      Fail("The provider option intra_op_num_threads is '", std::to_string(threads),
           "'. Give at most ", kMaxPrivateThreads, ", or 0 for the session's own threads.");
    }
    const bool winograd = options.TakeFlag("winograd", true);
    return CreateSession(threads, winograd);
  }
};

}  // namespace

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
