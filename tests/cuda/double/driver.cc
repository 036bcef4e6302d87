// The driver: devices, contexts, memory, streams and graphs.

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

#include "machine.h"

using namespace gpu_double;

struct CUctx_st {
  int retained = 0;
};
struct CUgraph_st {
  std::vector<Work> nodes;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {
  CUcontext context;
  std::vector<Work> pending;
  std::optional<std::vector<Work>> captured;
  bool is_between_events = false;
  int64_t microseconds = 0;
};
struct CUmod_st {};
struct CUevent_st {
  // On the clock of its stream, once that has reached it.
  std::optional<int64_t> microseconds;
};

namespace {

constexpr int kMaxDevices = 8;
constexpr size_t kAllocationAlignment = 256;
// As floats of either width, these bytes are NaN.
constexpr int kPoison = 0xff;
constexpr size_t kSparseBytes = size_t{1} << 28;

struct Allocation {
  size_t bytes;
  // Null for page-locked host memory.
  CUcontext context;
  bool sparse = false;
};

std::mutex mutex;
bool has_ended = false;
std::map<std::string, int64_t> counts;
std::string violations;
std::map<const char*, Allocation> allocations;
CUctx_st contexts[kMaxDevices];
thread_local std::vector<CUcontext> context_stack;
thread_local CUstream capturing = nullptr;

void* Pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

void RequireMemory(const void* data, size_t bytes, CUcontext context) {
  const char* first = static_cast<const char*>(data);
  auto found = allocations.upper_bound(first);
  Require(found != allocations.begin(), "a pointer is in no allocation");
  const auto& [start, allocation] = *--found;
  Require(first + bytes <= start + allocation.bytes, "a buffer is not within one allocation");
  Require(allocation.context == context, "a buffer is in the wrong kind of memory, or GPU");
}

void* Allocate(size_t bytes, CUcontext context) {
  RequireNoCapture();
  Require(bytes > 0, "the size is 0");
  if (context && bytes >= kSparseBytes && Setting("TAIL", 0)) {
    void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    Require(pages != MAP_FAILED, "the host is out of addresses");
    allocations[static_cast<char*>(pages)] = {bytes, context, true};
    counts["sparse bytes"] += bytes;
    return pages;
  }
  if (context && counts["device bytes"] + bytes > size_t(Setting("MEMORY", 1 << 30))) {
    throw Status{CUDA_ERROR_OUT_OF_MEMORY};
  }
  void* data = nullptr;
  Require(posix_memalign(&data, kAllocationAlignment, bytes) == 0, "the host is out of memory");
  allocations[static_cast<char*>(std::memset(data, kPoison, bytes))] = {bytes, context};
  counts[context ? "device bytes" : "pinned bytes"] += bytes;
  return data;
}

void Release(void* data, CUcontext context) {
  RequireNoCapture();
  const auto found = allocations.find(static_cast<char*>(data));
  Require(found != allocations.end() && found->second.context == context, "it is not allocated");
  if (found->second.sparse) {
    munmap(data, found->second.bytes);
    allocations.erase(found);
    return;
  }
  counts[context ? "device bytes" : "pinned bytes"] -= found->second.bytes;
  std::memset(data, kPoison, found->second.bytes);
  allocations.erase(found);
  std::free(data);
}

void Copy(void* to, bool to_device, const void* from, bool from_device, size_t bytes, CUstream s) {
  RequireContext();
  // Pageable memory would work, but only through the driver's own staging.
  RequireMemory(to, bytes, to_device ? context_stack.back() : nullptr);
  RequireMemory(from, bytes, from_device ? context_stack.back() : nullptr);
  Enqueue(s, [=] { std::memcpy(to, from, bytes); });
}

CUresult Call(const char* name, const Work& body) {
  return static_cast<CUresult>(Guard(name, CUDA_ERROR_INVALID_VALUE, body));
}

CUresult CallInContext(const char* name, const Work& body) {
  return Call(name, [&] {
    RequireContext();
    body();
  });
}

}  // namespace

namespace gpu_double {

int Setting(const std::string& name, int otherwise) {
  const char* value = std::getenv(("CUDA_DOUBLE_" + name).c_str());
  return value ? std::atoi(value) : otherwise;
}

int64_t TailStart(int64_t count) {
  const int tail = Setting("TAIL", 0);
  return tail ? std::max<int64_t>(count - tail, 0) : 0;
}

void Count(const std::string& name) { ++counts[name]; }

int Guard(const char* name, int violation_code, const Work& body) {
  const std::lock_guard lock(mutex);
  if (has_ended) std::abort();
  Count(name);
  try {
    const int code = Setting(name, 0);
    if (code < 0) std::abort();
    if (code > 0) return code;
    body();
    return 0;
  } catch (const Status& status) {
    return status.code;
  } catch (const Violation& violation) {
    violations += std::string(name) + ": " + violation.rule + "\n";
    return violation_code;
  }
}

void StartLibrary() {
  [[maybe_unused]] static const int once = std::atexit([] { has_ended = true; });
}

void RequireContext() {
  Require(!context_stack.empty() && context_stack.back()->retained > 0, "no context is current");
}

void RequireNoCapture() { Require(!capturing, "the thread is capturing"); }

void RequireDeviceMemory(const void* data, size_t bytes, size_t alignment) {
  RequireContext();
  RequireMemory(data, bytes, context_stack.back());
  Require(reinterpret_cast<uintptr_t>(data) % alignment == 0, "a buffer is misaligned");
}

void Enqueue(CUstream stream, Work work) {
  RequireContext();
  Require(stream, "the default stream would join other threads' work");
  Require(stream->context == context_stack.back(), "the stream is another context's");
  Require(!capturing || capturing == stream, "the work escapes the capture");
  (stream->captured ? *stream->captured : stream->pending).push_back(std::move(work));
}

void Launch(CUstream stream, const std::string& label, Work work) {
  Count(label);
  Count("launches");
  Enqueue(stream, [=, cost = Setting("COST_" + label, 10)] {
    if (!stream->is_between_events) return work();
    stream->microseconds += cost;
  });
}

Fault FaultOf(const std::string& label) { return Fault(Setting("WRONG_" + label, kNoFault)); }

void SetResult(const Reals& to, int64_t position, double value, Fault fault, bool is_last) {
  if (is_last && fault == kLeavesLastOut) return;
  to.Set(position, is_last && fault == kLastIsOff ? value + 0.1 : value);
}

double Relu(double x, bool keeps_nan) { return x > 0 || (keeps_nan && x != x) ? x : 0; }

}  // namespace gpu_double

extern "C" {

int64_t DoubleCount(const char* name) {
  const std::lock_guard lock(mutex);
  return counts[name];
}

// Those since the last call, a line each.
const char* DoubleViolations() {
  static std::string told;
  const std::lock_guard lock(mutex);
  if (!context_stack.empty()) violations += "a context was left current\n";
  return (told = std::exchange(violations, "")).c_str();
}

CUresult cuInit(unsigned) {
  return Call("cuInit", [] {
    if (Setting("GPUS", 1) == 0) throw Status{CUDA_ERROR_NO_DEVICE};
  });
}

CUresult cuDriverGetVersion(int* version) {
  return Call("cuDriverGetVersion", [&] { *version = Setting("DRIVER", CUDA_VERSION); });
}

CUresult cuGetErrorName(CUresult code, const char** name) {
#define NAMED(error) \
  {                  \
    error, #error    \
  }
  static const std::map<CUresult, const char*> kNames{
      NAMED(CUDA_ERROR_INVALID_VALUE), NAMED(CUDA_ERROR_OUT_OF_MEMORY), NAMED(CUDA_ERROR_NO_DEVICE),
      NAMED(CUDA_ERROR_NO_BINARY_FOR_GPU), NAMED(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)};
  *name = kNames.count(code) ? kNames.at(code) : nullptr;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int* count) {
  return Call("cuDeviceGetCount", [&] { *count = Setting("GPUS", 1); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return Call("cuDeviceGet", [&] { *device = ordinal; });
}

CUresult cuDeviceGetName(char* name, int room, CUdevice) {
  return Call("cuDeviceGetName", [&] { std::strncpy(name, "Host double (no GPU)", room); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  return Call("cuDeviceGetAttribute", [&] {
    const bool major = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
    Require(major || attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, "not modelled");
    *value = major ? Setting("ARCH", 121) / 10 : Setting("ARCH", 121) % 10;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return Call("cuDevicePrimaryCtxRetain", [&] { ++(*context = &contexts[device])->retained; });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return Call("cuDevicePrimaryCtxRelease",
              [&] { Require(contexts[device].retained-- > 0, "it is not retained"); });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return Call("cuCtxPushCurrent", [&] { context_stack.push_back(context); });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return CallInContext("cuCtxPopCurrent", [&] {
    *context = context_stack.back();
    context_stack.pop_back();
  });
}

CUresult cuMemAlloc(CUdeviceptr* data, size_t bytes) {
  return CallInContext("cuMemAlloc", [&] {
    *data = reinterpret_cast<CUdeviceptr>(Allocate(bytes, context_stack.back()));
  });
}

CUresult cuMemFree(CUdeviceptr data) {
  return CallInContext("cuMemFree", [&] { Release(Pointer(data), context_stack.back()); });
}

CUresult cuMemHostAlloc(void** data, size_t bytes, unsigned) {
  return CallInContext("cuMemHostAlloc", [&] { *data = Allocate(bytes, nullptr); });
}

CUresult cuMemFreeHost(void* data) {
  return CallInContext("cuMemFreeHost", [&] { Release(data, nullptr); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return Call("cuMemcpyHtoDAsync", [&] { Copy(Pointer(to), true, from, false, bytes, stream); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return Call("cuMemcpyDtoHAsync", [&] { Copy(to, false, Pointer(from), true, bytes, stream); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return Call("cuMemcpyDtoDAsync", [&] {
    Require(to + bytes <= from || from + bytes <= to, "the buffers overlap");
    Copy(Pointer(to), true, Pointer(from), true, bytes, stream);
  });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return CallInContext("cuModuleLoadData", [&] {
    RequireNoCapture();
    Require(reinterpret_cast<uintptr_t>(image) % 8 == 0, "the image is misaligned");
    Require(*static_cast<const uint32_t*>(image) == 0xba55ed50, "the image is no fatbin");
    *module = new CUmod_st;
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return CallInContext("cuModuleUnload", [&] { delete module; });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return CallInContext("cuModuleGetFunction", [&] {
    // With lazy loading, this is when the kernel is loaded.
    RequireNoCapture();
    Require(module && FindKernel(name), "there is no such kernel");
    *function = reinterpret_cast<CUfunction>(const_cast<Kernel*>(FindKernel(name)));
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                        unsigned threads, unsigned block_y, unsigned block_z, unsigned shared,
                        CUstream stream, void** arguments, void** extra) {
  return Call("cuLaunchKernel", [&] {
    Require(grid_y * grid_z * block_y * block_z == 1 && !shared && !extra, "not modelled");
    Require(blocks > 0 && blocks <= INT32_MAX && threads > 0 && threads <= 1024, "a bad grid");
    const Kernel& kernel = *reinterpret_cast<Kernel*>(function);
    Launch(stream, NameOf(kernel), BindKernel(kernel, blocks, threads, *arguments));
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return CallInContext("cuStreamCreate", [&] {
    Require(flags == CU_STREAM_NON_BLOCKING, "its capture would break the default stream");
    *stream = new CUstream_st{context_stack.back(), {}, {}};
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return CallInContext("cuStreamDestroy", [&] {
    Require(stream->pending.empty() && !stream->captured, "it has work left");
    delete stream;
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return CallInContext("cuStreamSynchronize", [&] {
    RequireNoCapture();
    Require(!stream->captured, "the stream is being captured");
    for (const Work& work : std::exchange(stream->pending, {})) work();
  });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return CallInContext("cuStreamBeginCapture", [&] {
    RequireNoCapture();
    Require(mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, "other threads could not allocate");
    (capturing = stream)->captured.emplace();
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return CallInContext("cuStreamEndCapture", [&] {
    Require(std::exchange(capturing, nullptr) == stream, "this thread is not capturing it");
    std::vector<Work> nodes = *std::exchange(stream->captured, std::nullopt);
    *graph = nullptr;
    if (Setting("INVALIDATE", 0)) throw Status{CUDA_ERROR_STREAM_CAPTURE_INVALIDATED};
    *graph = new CUgraph_st{std::move(nodes)};
  });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return CallInContext("cuEventCreate", [&] {
    Require(!(flags & CU_EVENT_DISABLE_TIMING), "not modelled");
    *event = new CUevent_st;
  });
}

CUresult cuEventDestroy(CUevent event) {
  return CallInContext("cuEventDestroy", [&] { delete event; });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return Call("cuEventRecord", [&] {
    RequireNoCapture();
    event->microseconds.reset();
    Enqueue(stream, [=] {
      event->microseconds = stream->microseconds;
      stream->is_between_events = !stream->is_between_events;
    });
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return CallInContext("cuEventElapsedTime", [&] {
    Require(start->microseconds && end->microseconds, "an event has not been reached");
    *milliseconds = (*end->microseconds - *start->microseconds) / 1000.0f;
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return Call("cuGraphDestroy", [&] { delete graph; });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  return CallInContext("cuGraphInstantiate", [&] { *executable = new CUgraphExec_st{*graph}; });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return Call("cuGraphLaunch", [&] {
    for (const Work& node : executable->nodes) Enqueue(stream, node);
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return CallInContext("cuGraphExecDestroy", [&] { delete executable; });
}

}  // extern "C"
