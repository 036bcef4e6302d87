// The execution provider of one session.
#pragma once

#include "backend.h"
#include "ort/api.h"

namespace epforge {

// It runs on the one of `devices` that the option device_id names, or else on the first.
OrtEp* CreateProvider(const std::vector<std::shared_ptr<Device>>& devices,
                      const OrtSessionOptions* session_options);
void DestroyProvider(OrtEp* provider);

}  // namespace epforge
