// Puts each kernel into ORT's profile, under the name of its node. ORT allows that from 1.25 on.
#pragma once

#include "exec/timing.h"
#include "ort/api_25.h"

namespace epforge {

// For the session that has `backend`. ORT releases it.
ort25::Profiler* CreateProfiler(const Backend& backend);

// Null unless ORT is profiling the node that this thread is about to run on `backend`.
std::shared_ptr<Timekeeper> TimekeeperFor(const Backend& backend);

}  // namespace epforge
