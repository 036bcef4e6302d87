#pragma once

#include <cstddef>

namespace epforge {

// ORT maps a model's external weights, and keeps them until the session is ready. This takes those
// that were read out of the process's resident memory. Their content stays, in the system's cache.
void ReleaseMappedPages(const void* data, size_t bytes);

}  // namespace epforge
