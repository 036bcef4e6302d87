#include "onnxifi/runtime.h"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "onnxifi/model.h"
#include "onnxifi/session.h"

namespace epforge::onnxifi {
namespace {

std::atomic<const Runtime*> loaded;

// Found at load time, because the path may be relative and the host may change its directory.
const std::string kOwnFolder = [] {
  Dl_info self;
  char path[PATH_MAX];
  if (!dladdr(&loaded, &self) || !realpath(self.dli_fname, path)) return std::string();
  return std::string(path, std::strrchr(path, '/') + 1);
}();

void LoadOrt() {
  const char* named = std::getenv("EPFORGE_ORT_LIBRARY");
  const char* path = named && *named ? named : "libonnxruntime.so.1";
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  void* entry = library ? dlsym(library, "OrtGetApiBase") : nullptr;
  if (!entry) {
    Fail("cannot load ONNX Runtime: ", dlerror(), ". Set EPFORGE_ORT_LIBRARY to its library, such ",
         "as onnxruntime/capi/libonnxruntime.so.VERSION in its Python package.");
  }
  const OrtApiBase& base = *reinterpret_cast<decltype(&OrtGetApiBase)>(entry)();
  if (!ConnectToOrt(base)) {
    Fail(path, " is ONNX Runtime ", base.GetVersionString(), ", and 1.24.4 or later is needed.");
  }
}

std::vector<const OrtEpDevice*> ListDevices(const OrtEnv* environment) {
  const OrtEpDevice* const* all = nullptr;
  size_t count = 0;
  Check(Ort().GetEpDevices(environment, &all, &count));
  std::vector<const OrtEpDevice*> devices;
  for (size_t i = 0; i < count; ++i) {
    if (std::strcmp(Ort().EpDevice_EpName(all[i]), kIdentity.provider_name) != 0) continue;
    devices.push_back(all[i]);
  }
  return devices;
}

const Runtime* Load() {
  LoadOrt();
  Owned<OrtEnv> environment(Get<OrtEnv*>(Ort().CreateEnv, ORT_LOGGING_LEVEL_WARNING, "onnxifi"),
                            Ort().ReleaseEnv);
  // A process has one environment, in which the host may have registered the plugin itself.
  if (ListDevices(environment.get()).empty()) {
    const std::string plugin = Text(kOwnFolder, "libepforge_", kIdentity.name, ".so");
    if (access(plugin.c_str(), F_OK) != 0)
      Fail(plugin, " is missing. Keep it beside this library.");
    const std::string name = Text("onnxifi-", kIdentity.name);
    Check(Ort().RegisterExecutionProviderLibrary(environment.get(), name.c_str(), plugin.c_str()));
  }
  std::vector<const OrtEpDevice*> devices = ListDevices(environment.get());
  return loaded = new Runtime{environment.release(), std::move(devices)};
}

// Which versions can be read depends on the ORT that was found, and it has no call that says.
template <class MakeModel>
int Newest(int version, const MakeModel& model) {
  constexpr int kBeyondAnyRelease = 100;
  while (version < kBeyondAnyRelease && OrtCanRead(model(version + 1))) ++version;
  return version;
}

// The oldest supported ORT reads both.
constexpr int kKnownIrVersion = 10;
constexpr int kKnownOpset = 21;

std::string IrVersions() {
  static const int newest =
      Newest(kKnownIrVersion, [](int version) { return EmptyModel(version, kKnownOpset); });
  std::string list = "3";
  for (int version = 4; version <= newest; ++version) list += Text(" ", version);
  return list;
}

std::string Opsets() {
  static const int newest =
      Newest(kKnownOpset, [](int opset) { return EmptyModel(kKnownIrVersion, opset); });
  return Text("ai.onnx:", newest);
}

uint64_t DeviceType(const OrtEpDevice* device) {
  const OrtHardwareDeviceType type = Ort().HardwareDevice_Type(Ort().EpDevice_Device(device));
  if (type == OrtHardwareDeviceType_CPU) return ONNXIFI_DEVICE_TYPE_CPU;
  return type == OrtHardwareDeviceType_GPU ? ONNXIFI_DEVICE_TYPE_GPU : ONNXIFI_DEVICE_TYPE_NPU;
}

// A provider does not say how much memory a device has of its own.
uint64_t MemorySize(const OrtEpDevice* device) {
  if (Ort().EpDevice_MemoryInfo(device, OrtDeviceMemoryType_DEFAULT)) return UINT64_MAX;
  return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

std::string Answer(uint64_t number) { return {reinterpret_cast<char*>(&number), sizeof number}; }

std::string Answer(std::string text) { return text + '\0'; }

}  // namespace

const Runtime& LoadRuntime() {
  static const Runtime* const runtime = Load();
  return *runtime;
}

const OrtEpDevice* DeviceOf(onnxBackendID id) {
  if (const Runtime* runtime = loaded) {
    for (const OrtEpDevice* device : runtime->devices) {
      if (device == id) return device;
    }
  }
  Reject(ONNXIFI_STATUS_INVALID_ID, "the backend ID is not one from onnxGetBackendIDs");
}

std::string Describe(const OrtEpDevice* device, onnxBackendInfo key) {
  switch (key) {
    case ONNXIFI_BACKEND_ONNXIFI_VERSION:
      return Answer(uint64_t{1} << 32);
    case ONNXIFI_BACKEND_NAME:
      return Answer(kIdentity.provider_name);
    case ONNXIFI_BACKEND_VENDOR:
      return Answer(Ort().EpDevice_EpVendor(device));
    case ONNXIFI_BACKEND_VERSION:
      return Answer(kIdentity.version);
    case ONNXIFI_BACKEND_EXTENSIONS:
      return Answer("onnx_extension_function");
    case ONNXIFI_BACKEND_DEVICE:
      return Answer(Ort().GetKeyValue(Ort().EpDevice_EpMetadata(device), "chip"));
    case ONNXIFI_BACKEND_DEVICE_TYPE:
      return Answer(DeviceType(device));
    case ONNXIFI_BACKEND_ONNX_IR_VERSION:
      return Answer(IrVersions());
    case ONNXIFI_BACKEND_OPSET_VERSION:
      return Answer(Opsets());
    case ONNXIFI_BACKEND_CAPABILITIES:
      return Answer(ONNXIFI_CAPABILITY_THREAD_SAFE | ONNXIFI_CAPABILITY_SYMBOLIC_BATCH_SIZE |
                    ONNXIFI_CAPABILITY_SYMBOLIC_SIZE_TENSORS);
    // Each is a set of what goes beyond the standard.
    case ONNXIFI_BACKEND_INIT_PROPERTIES:
    case ONNXIFI_BACKEND_MEMORY_TYPES:
    case ONNXIFI_BACKEND_GRAPH_INIT_PROPERTIES:
    case ONNXIFI_BACKEND_SYNCHRONIZATION_TYPES:
      return Answer(uint64_t{0});
    case ONNXIFI_BACKEND_MEMORY_SIZE:
      return Answer(MemorySize(device));
    case ONNXIFI_BACKEND_MAX_GRAPH_SIZE:
      return Answer(kMaxModelBytes);
    case ONNXIFI_BACKEND_MAX_GRAPH_COUNT:
      return Answer(UINT64_MAX);
    default:
      return {};
  }
}

}  // namespace epforge::onnxifi
