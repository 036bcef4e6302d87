#include "ort/memory.h"

#include <algorithm>
#include <cstdio>

#include "graph/log.h"
#include "ort/identity.h"

namespace epforge {
namespace {

// ORT takes the alignment for part of a device's identity, and where a caller names the device, as
// in `bind_output(name, "cann")`, it is 0. A plan checks each tensor's alignment itself.
constexpr size_t kUnstatedAlignment = 0;

// An allocator can only return null, and ORT then hands us a tensor without memory.
thread_local char allocation_failure[1024];
thread_local size_t reserved_bytes;

OrtMemoryInfoDeviceType DeviceType() {
  return kVendor.kind == DeviceKind::kNpu ? OrtMemoryInfoDeviceType_NPU
                                          : OrtMemoryInfoDeviceType_GPU;
}

bool IsHost(const OrtMemoryDevice* memory) {
  return OrtPlugins().MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_CPU ||
         OrtPlugins().MemoryDevice_GetMemoryType(memory) == OrtDeviceMemoryType_HOST_ACCESSIBLE;
}

bool IsOn(const OrtMemoryDevice* memory, int device_id) {
  return !IsHost(memory) && OrtPlugins().MemoryDevice_GetDeviceType(memory) == DeviceType() &&
         OrtPlugins().MemoryDevice_GetVendorId(memory) == kVendor.pci_id &&
         OrtPlugins().MemoryDevice_GetDeviceId(memory) == static_cast<uint32_t>(device_id);
}

std::shared_ptr<Device> FindDevice(const Devices& devices, const OrtMemoryDevice* memory) {
  for (const auto& device : devices) {
    if (IsOn(memory, device->Info().id)) return device;
  }
  return nullptr;
}

struct Allocator : OrtAllocator {
  explicit Allocator(std::shared_ptr<Device> owner)
      : OrtAllocator{}, device(std::move(owner)), info(CreateMemoryInfo(*device)) {
    version = kOrtVersion;
    Alloc = Reserve = [](OrtAllocator* self, size_t bytes) noexcept -> void* {
      try {
        return static_cast<Allocator*>(self)->device->Memory()->Allocate(
            std::max(bytes, reserved_bytes));
      } catch (const std::exception& error) {
        std::snprintf(allocation_failure, sizeof allocation_failure, "%s", error.what());
        LogError(error.what());
        return nullptr;
      }
    };
    Free = [](OrtAllocator* self, void* data) noexcept {
      static_cast<Allocator*>(self)->device->Memory()->Free(data);
    };
    Info = [](const OrtAllocator* self) noexcept -> const OrtMemoryInfo* {
      return static_cast<const Allocator*>(self)->info.get();
    };
  }

  const std::shared_ptr<Device> device;
  const Owned<OrtMemoryInfo> info;
};

struct DataTransfer : OrtDataTransferImpl {
  explicit DataTransfer(Devices all) : OrtDataTransferImpl{}, devices(std::move(all)) {
    ort_version_supported = kOrtVersion;
    Release = [](OrtDataTransferImpl* self) noexcept { delete static_cast<DataTransfer*>(self); };
    CanCopy = [](const OrtDataTransferImpl* self, const OrtMemoryDevice* from,
                 const OrtMemoryDevice* to) noexcept {
      const Devices& ours = static_cast<const DataTransfer*>(self)->devices;
      const bool from_ours = FindDevice(ours, from) != nullptr;
      const bool to_ours = FindDevice(ours, to) != nullptr;
      return (from_ours && (to_ours || IsHost(to))) || (to_ours && IsHost(from));
    };
    CopyTensors = [](OrtDataTransferImpl* self, const OrtValue** from, OrtValue** to,
                     OrtSyncStream**, size_t count) noexcept {
      return Guard([&] {
        for (size_t i = 0; i < count; ++i) static_cast<DataTransfer*>(self)->Copy(to[i], from[i]);
      });
    };
  }

  void Copy(const OrtValue* to, const OrtValue* from) const {
    const auto bytes = Get<size_t>(Ort().GetTensorSizeInBytes, from);
    const auto room = Get<size_t>(Ort().GetTensorSizeInBytes, to);
    if (bytes != room) Fail("A tensor of ", bytes, " bytes cannot be copied to one of ", room, ".");
    auto source = FindDevice(devices, OrtPlugins().Value_GetMemoryDevice(from));
    auto target = FindDevice(devices, OrtPlugins().Value_GetMemoryDevice(to));
    if (!source) source = target;
    if (!target) target = source;
    const Buffer input = BufferOf(from, source->Info().id);
    const Buffer output = BufferOf(to, target->Info().id);
    if (source == target) return source->Memory()->Copy(output, input, bytes);
    // Not every pair of devices can reach each other's memory.
    std::vector<char> relay(bytes);
    source->Memory()->Copy({relay.data(), false}, input, bytes);
    target->Memory()->Copy(output, {relay.data(), false}, bytes);
  }

  const Devices devices;
};

}  // namespace

Owned<OrtMemoryInfo> CreateMemoryInfo(const Device& device) {
  return {Get<OrtMemoryInfo*>(Ort().CreateMemoryInfo_V2, kIdentity.provider_name, DeviceType(),
                              kVendor.pci_id, device.Info().id, OrtDeviceMemoryType_DEFAULT,
                              kUnstatedAlignment, OrtDeviceAllocator),
          Ort().ReleaseMemoryInfo};
}

OrtAllocator* CreateAllocator(const Devices& devices, const OrtMemoryInfo* memory) {
  auto device = FindDevice(devices, OrtPlugins().MemoryInfo_GetMemoryDevice(memory));
  if (!device) Fail(kIdentity.provider_name, " was asked for memory on a device that it lacks.");
  return new Allocator(std::move(device));
}

void DestroyAllocator(OrtAllocator* allocator) { delete static_cast<Allocator*>(allocator); }

Reservation::Reservation(size_t bytes) { reserved_bytes = bytes; }

Reservation::~Reservation() { reserved_bytes = 0; }

OrtDataTransferImpl* CreateDataTransfer(Devices devices) {
  return new DataTransfer(std::move(devices));
}

Buffer BufferOf(const OrtValue* value, int device_id) {
  const OrtMemoryDevice* memory = OrtPlugins().Value_GetMemoryDevice(value);
  const Buffer buffer{const_cast<void*>(Get<const void*>(Ort().GetTensorData, value)),
                      !IsHost(memory)};
  if (buffer.on_device && !IsOn(memory, device_id)) {
    Fail("a tensor is on another device than the session's, which is device ", device_id);
  }
  if (!buffer.data && Get<size_t>(Ort().GetTensorSizeInBytes, value) > 0) {
    Fail("a tensor has no memory: ", allocation_failure);
  }
  return buffer;
}

}  // namespace epforge
