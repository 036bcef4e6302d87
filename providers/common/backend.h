// The contract between the core and a provider. Failures are exceptions, from graph/error.h.
// A provider may run its plans itself, or supply the kernels of kernel.h and let exec/ run them.
#pragma once

#include <functional>
#include <memory>

#include "graph/error.h"
#include "graph/graph.h"
#include "options.h"

namespace epforge {

// A contiguous input or output of a partition.
struct Buffer {
  void* data = nullptr;
  bool on_device = false;
};

// Threads that work can be spread over.
class Workers {
 public:
  using Task = void (*)(void* context, size_t index);
  // Returns when `task`, which must not throw, has run for each index below `count`.
  virtual void Run(size_t count, Task task, void* context) const = 0;

 protected:
  ~Workers() = default;
};

// A partition that is ready for one set of shapes. Many threads may run it at once.
class Plan {
 public:
  virtual ~Plan() = default;
  // The outputs are complete when it returns. `workers` is the session's thread pool.
  virtual void Run(const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs,
                   const Workers& workers) = 0;
  // What it keeps between runs beside its graph, which counts towards the session's limit on plans.
  // Any thread may ask, also during a run.
  virtual size_t CachedBytes() const { return 0; }
};

// A partition's weights, which all its plans share.
class Weights {
 public:
  virtual ~Weights() = default;
  // `graph` is the loaded one with every shape known. Its values keep their ids.
  virtual std::unique_ptr<Plan> Prepare(std::shared_ptr<const Graph> graph) = 0;
};

// One session's use of a device.
class Backend {
 public:
  virtual ~Backend() = default;
  // Throws a `Refusal`. Shapes, and the attributes that follow from them, may still be unknown.
  // For a kind that it refuses, it may be offered that kind's parts.
  virtual void Check(const Graph& graph, const Op& op) const = 0;
  // Runs the backend's own passes on a partition, before it is loaded. Every plan starts from the
  // result. The constants are at hand, and the shapes are not.
  virtual void Rewrite(Graph& /*graph*/) const {}
  virtual std::unique_ptr<Weights> Load(const Graph& graph) = 0;
  // A compiled model holds the graphs that `Load` was given, and a later session loads them again.
  // That session must have the same text here. Without one, it must have the same options.
  virtual std::optional<std::string> CompiledOptions() const { return {}; }

  bool Accepts(const Graph& graph, const Op& op) const {
    try {
      Check(graph, op);
      return true;
    } catch (const Refusal&) {
      return false;
    }
  }
};

// Where ORT keeps the tensors that enter and leave partitions.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;
  virtual void* Allocate(size_t bytes) = 0;
  virtual void Free(void* data) noexcept = 0;
  virtual void Copy(Buffer to, Buffer from, size_t bytes) = 0;
};

struct DeviceInfo {
  int id = 0;
  std::string chip;
  // In which float32 matrix products are computed by default: "fp32" or "fp16".
  std::string precision;
  // A sentence that names an option which is faster and less exact here. It may be empty.
  std::string speed_hint = {};
  // Devices that have the same text here can use each other's compiled models. If it is empty,
  // `chip` stands for it.
  std::string architecture = {};
};

class Device {
 public:
  virtual ~Device() = default;
  virtual DeviceInfo Info() const = 0;
  // Null for a device that works on host memory.
  virtual DeviceMemory* Memory() = 0;
  // Takes the options that it knows.
  virtual std::unique_ptr<Backend> CreateBackend(Options& options) = 0;
};

enum class DeviceKind { kCpu, kGpu, kNpu };

struct Vendor {
  const char* name;
  uint32_t pci_id;
  DeviceKind kind;
  // The environment variable that selects among a host's devices.
  const char* device_selector;
};

// Each provider defines these three.
extern const Vendor kVendor;
// Fails with the reason when there is none.
std::vector<std::shared_ptr<Device>> OpenDevices();
// What this build can do at best. It needs no device.
TypeSet SupportedTypes(OpKind kind);

}  // namespace epforge
