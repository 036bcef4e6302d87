// What we use of ORT 1.25's interface. The headers that a build has may be older, so it is declared
// here. ORT only ever appends to its tables of functions, which fixes each one's place.
#pragma once

#include <cstddef>
#include <cstring>

#include "ort/api.h"

namespace epforge::ort25 {

inline constexpr uint32_t kVersion = 25;

struct Event;
struct Events;

// OrtEpProfilerImpl.
struct Profiler {
  uint32_t ort_version_supported;
  void (*Release)(Profiler*);
  OrtStatus* (*StartProfiling)(Profiler*, int64_t nanoseconds_since_start);
  OrtStatus* (*StartEvent)(Profiler*, uint64_t id);
  OrtStatus* (*StopEvent)(Profiler*, uint64_t id, const Event*);
  OrtStatus* (*EndProfiling)(Profiler*, Events*);
};

// OrtEp, with room for the two functions that 1.25 adds: Sync and CreateProfiler.
struct Provider : OrtEp {
  using CreateProfiler = OrtStatus* (*)(OrtEp*, Profiler**);

  void OfferProfiler(CreateProfiler create) {
    constexpr size_t kPlace = offsetof(OrtEp, IsConcurrentRunSupported) + 2 * sizeof create;
    std::memcpy(reinterpret_cast<char*>(this) + kPlace, &create, sizeof create);
    ort_version_supported = kVersion;
  }

  void* room[2];
};

inline constexpr int kKernelEvent = 2;

// The part of OrtEpApi from CreateProfilingEvent on.
struct Profiling {
  OrtStatus* (*CreateEvent)(int category, int32_t process, int32_t thread, const char* name,
                            int64_t microseconds, int64_t duration, const char* const* keys,
                            const char* const* values, size_t count, Event**);
  void (*ReleaseEvent)(Event*);
  void* accessors[5];
  OrtStatus* (*AddEvents)(Events*, const Event* const*, size_t count);
};

inline Profiling ProfilingFunctions() {
  // Fifteen functions for schemas lie between it and the last one of 1.24.
  constexpr size_t kPlace = offsetof(OrtEpApi, GetEnvConfigEntries) + 16 * sizeof(void*);
  Profiling functions;
  std::memcpy(&functions, reinterpret_cast<const char*>(&OrtPlugins()) + kPlace, sizeof functions);
  return functions;
}

}  // namespace epforge::ort25
