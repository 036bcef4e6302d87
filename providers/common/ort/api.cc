#include "ort/api.h"

#include <atomic>
#include <cstdio>

#include "graph/log.h"
#include "ort/identity.h"

namespace epforge {
namespace {

std::atomic<const OrtApi*> ort_api;
std::atomic<const OrtLogger*> ort_logger;
std::atomic<uint32_t> running_version;

void Log(OrtLoggingLevel level, const char* message) noexcept {
  const OrtLogger* logger = ort_logger;
  if (!logger) return;
  Ort().ReleaseStatus(Ort().Logger_LogMessage(logger, level, message, ORT_TSTR("epforge"), 0,
                                              kIdentity.provider_name));
}

}  // namespace

bool ConnectToOrt(const OrtApiBase& base) {
  const OrtApi* api = base.GetApi(kOrtVersion);
  if (!api) return false;
  ort_api = api;
  // Asking for a later interface would tell too, but ORT complains of one that it lacks.
  unsigned minor = kOrtVersion;
  std::sscanf(base.GetVersionString(), "1.%u", &minor);
  running_version = minor;
  return true;
}

uint32_t RunningOrtVersion() { return running_version; }

void SetLogger(const OrtLogger* logger) { ort_logger = logger; }

const OrtApi& Ort() { return *ort_api; }

const OrtEpApi& OrtPlugins() { return *Ort().GetEpApi(); }

void Check(OrtStatus* status) {
  if (!status) return;
  const Owned<OrtStatus> owned(status, Ort().ReleaseStatus);
  Fail(Ort().GetErrorMessage(status));
}

void LogWarning(const char* message) noexcept { Log(ORT_LOGGING_LEVEL_WARNING, message); }

void LogError(const char* message) noexcept { Log(ORT_LOGGING_LEVEL_ERROR, message); }

TensorView ViewOf(const OrtValue* value) {
  ONNXTensorElementDataType type{};
  const int64_t* extents = nullptr;
  size_t rank = 0;
  Check(Ort().GetTensorElementTypeAndShapeDataReference(value, &type, &extents, &rank));
  return {static_cast<DataType>(type), Shape(extents, extents + rank),
          const_cast<void*>(Get<const void*>(Ort().GetTensorData, value))};
}

}  // namespace epforge
