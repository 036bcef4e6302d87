// ONNX Runtime, with the provider's plugin in it. Both stay loaded until the process ends.
#pragma once

#include "onnxifi/status.h"
#include "ort/api.h"

namespace epforge::onnxifi {

struct Runtime {
  OrtEnv* environment;
  // Their addresses are the backend IDs.
  std::vector<const OrtEpDevice*> devices;
};

// After a failure, the next call tries again.
const Runtime& LoadRuntime();

// Rejects anything but a backend ID.
const OrtEpDevice* DeviceOf(onnxBackendID id);

// The bytes that `onnxGetBackendInfo` answers with, or none for a key that it does not know.
std::string Describe(const OrtEpDevice* device, onnxBackendInfo key);

}  // namespace epforge::onnxifi
