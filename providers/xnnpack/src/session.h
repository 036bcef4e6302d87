#pragma once

#include "backend.h"

namespace epforge::xnnpack {

// With no `private_threads`, the session's own threads do the work.
std::unique_ptr<Backend> CreateSession(size_t private_threads, bool winograd);

}  // namespace epforge::xnnpack
