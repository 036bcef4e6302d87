// When a process must not call a vendor's library. Once it is exiting, the library may have
// destroyed its own state. In a forked child it lacks its threads, and its handles are the
// parent's.
#pragma once

#ifndef _WIN32
#include <pthread.h>
#endif

#include <atomic>
#include <cstdlib>

#include "backend.h"

namespace epforge {

inline std::atomic<bool> is_exiting;
inline std::atomic<bool> is_forked_child;

// What the vendor's library holds is then left to the end of the process.
inline bool CannotRelease() { return is_exiting || is_forked_child; }

inline void RequireOriginalProcess() {
  if (!is_forked_child) return;
  Fail("this process was forked after the provider was registered, and ", kVendor.name,
       "'s driver does not work across a fork. Register the provider in each child and not in the "
       "parent, or start the children anew, as Python's \"spawn\" method does.");
}

// Call it after starting the vendor's library: handlers that are registered later run earlier.
inline void WatchProcess() {
  std::atexit([] { is_exiting = true; });
#ifndef _WIN32
  pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
#endif
}

}  // namespace epforge
