// The execution provider of one session.
#pragma once

#include "backend.h"
#include "ort/api.h"

namespace epforge {

OrtEp* CreateProvider(std::shared_ptr<Device> device, const OrtSessionOptions* session_options);
void DestroyProvider(OrtEp* provider);

}  // namespace epforge
