#include "ort/factory.h"

#include <atomic>
#include <mutex>

#include "graph/log.h"
#include "ort/compilation.h"
#include "ort/identity.h"
#include "ort/memory.h"
#include "ort/provider.h"

namespace epforge {
namespace {

std::atomic<int> factory_count;
std::mutex reason_mutex;
std::string no_device_reason;

OrtHardwareDeviceType HardwareType() {
  if (kVendor.kind == DeviceKind::kCpu) return OrtHardwareDeviceType_CPU;
  return kVendor.kind == DeviceKind::kNpu ? OrtHardwareDeviceType_NPU : OrtHardwareDeviceType_GPU;
}

Owned<OrtKeyValuePairs> Metadata(const DeviceInfo& info) {
  OrtKeyValuePairs* pairs = nullptr;
  Ort().CreateKeyValuePairs(&pairs);
  Owned<OrtKeyValuePairs> metadata(pairs, Ort().ReleaseKeyValuePairs);
  Ort().AddKeyValuePair(pairs, "device_id", Text(info.id).c_str());
  Ort().AddKeyValuePair(pairs, "chip", info.chip.c_str());
  Ort().AddKeyValuePair(pairs, "precision", info.precision.c_str());
  if (!info.speed_hint.empty()) Ort().AddKeyValuePair(pairs, "speed_hint", info.speed_hint.c_str());
  return metadata;
}

class Factory : public OrtEpFactory {
 public:
  Factory() : OrtEpFactory{} {
    ort_version_supported = kOrtVersion;
    GetName = [](const OrtEpFactory*) noexcept { return kIdentity.provider_name; };
    GetVersion = [](const OrtEpFactory*) noexcept { return kIdentity.version; };
    GetVendor = [](const OrtEpFactory*) noexcept { return kVendor.name; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return kVendor.pci_id; };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const*, size_t,
                             OrtEpDevice** offers, size_t room, size_t* count) noexcept {
      return Guard([&] { Of(self).Offer(offers, room, *count); });
    };
    CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const* chosen,
                  const OrtKeyValuePairs* const*, size_t count, const OrtSessionOptions* options,
                  const OrtLogger*, OrtEp** provider) noexcept {
      return Guard([&] { *provider = CreateProvider(Of(self).Chosen(chosen, count), options); });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept { DestroyProvider(provider); };
    ValidateCompiledModelCompatibilityInfo = [](OrtEpFactory* self,
                                                const OrtHardwareDevice* const* chosen,
                                                size_t count, const char* info,
                                                OrtCompiledModelCompatibility* verdict) noexcept {
      return Guard([&] { *verdict = JudgeCompatibility(info, *Of(self).Chosen(chosen, count)); });
    };
    CreateAllocator = [](OrtEpFactory* self, const OrtMemoryInfo* memory, const OrtKeyValuePairs*,
                         OrtAllocator** allocator) noexcept {
      return Guard([&] { *allocator = epforge::CreateAllocator(Of(self).devices_, memory); });
    };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator* allocator) noexcept {
      DestroyAllocator(allocator);
    };
    CreateDataTransfer = [](OrtEpFactory* self, OrtDataTransferImpl** transfer) noexcept {
      const Devices& devices = Of(self).devices_;
      const bool needed = !devices.empty() && devices[0]->Memory();
      return Guard([&] { *transfer = needed ? epforge::CreateDataTransfer(devices) : nullptr; });
    };

    const std::lock_guard lock(reason_mutex);
    no_device_reason.clear();
    try {
      devices_ = OpenDevices();
    } catch (const Error& reason) {
      no_device_reason = reason.what();
      LogWarning(Text(kIdentity.provider_name, " offers no device: ", reason.what()).c_str());
    }
  }

 private:
  static Factory& Of(OrtEpFactory* self) { return *static_cast<Factory*>(self); }

  // ORT does not discover every vendor's hardware, so the devices are described here.
  void Offer(OrtEpDevice** offers, size_t room, size_t& count) {
    if (devices_.size() > room) {
      LogWarning(Text("ONNX Runtime lists only ", room, " of the ", devices_.size(),
                      " devices. Select others with ", kVendor.device_selector, ".")
                     .c_str());
      devices_.resize(room);
    }
    const OrtEpApi& api = OrtPlugins();
    for (count = 0; count < devices_.size(); ++count) {
      Device& device = *devices_[count];
      const Owned<OrtKeyValuePairs> metadata = Metadata(device.Info());
      hardware_.emplace_back(
          Get<OrtHardwareDevice*>(api.CreateHardwareDevice, HardwareType(), kVendor.pci_id,
                                  device.Info().id, kVendor.name, metadata.get()),
          api.ReleaseHardwareDevice);
      offers[count] = Get<OrtEpDevice*>(api.CreateEpDevice, this, hardware_.back().get(),
                                        metadata.get(), nullptr);
      if (!device.Memory()) continue;
      memories_.push_back(CreateMemoryInfo(device));
      Check(api.EpDevice_AddAllocatorInfo(offers[count], memories_.back().get()));
    }
  }

  // Some libraries pass all the devices. ORT then puts the session's tensors on the first.
  std::shared_ptr<Device> Chosen(const OrtHardwareDevice* const* chosen, size_t count) const {
    for (size_t i = 0; count > 0 && i < hardware_.size(); ++i) {
      if (hardware_[i].get() == chosen[0]) return devices_.at(i);
    }
    Fail(kIdentity.provider_name, " was given none of its devices. Pass one of get_ep_devices() ",
         "to add_provider_for_devices().");
  }

  Devices devices_;
  std::vector<Owned<OrtHardwareDevice>> hardware_;
  std::vector<Owned<OrtMemoryInfo>> memories_;
};

}  // namespace

OrtEpFactory* CreateFactory(const OrtLogger* logger) {
  SetLogger(logger);
  auto* factory = new Factory;
  ++factory_count;
  return factory;
}

std::string NoDeviceReason() {
  const std::lock_guard lock(reason_mutex);
  return no_device_reason;
}

void DestroyFactory(OrtEpFactory* factory) {
  delete static_cast<Factory*>(factory);
  // The logger may go with ORT's environment.
  if (--factory_count == 0) SetLogger(nullptr);
}

}  // namespace epforge
