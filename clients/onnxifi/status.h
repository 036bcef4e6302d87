// Failures are exceptions up to the C boundary, where they become a status and a logged reason.
#pragma once

#include <cstdio>
#include <system_error>

#include "graph/error.h"
#include "onnxifi/onnxifi.h"
#include "ort/identity.h"

namespace epforge::onnxifi {

class Rejection : public Error {
 public:
  Rejection(onnxStatus status, const std::string& reason) : Error(reason), status(status) {}
  const onnxStatus status;
};

template <class... Parts>
[[noreturn, gnu::cold]] void Reject(onnxStatus status, const Parts&... parts) {
  throw Rejection(status, Text(parts...));
}

template <class T>
T* Required(T* pointer, const char* meaning) {
  if (!pointer) Reject(ONNXIFI_STATUS_INVALID_POINTER, "the pointer to ", meaning, " is null");
  return pointer;
}

// ONNXIFI has no way to hand a host a message, so that goes to standard error.
template <class Work>
onnxStatus StatusOf(const char* function, const Work& work) noexcept {
  const auto logged = [&](const std::exception& error, onnxStatus status) {
    std::fprintf(stderr, "libonnxifi-%s: %s: %s\n", kIdentity.name, function, error.what());
    return status;
  };
  try {
    if constexpr (std::is_void_v<decltype(work())>) {
      work();
      return ONNXIFI_STATUS_SUCCESS;
    } else {
      return work();
    }
  } catch (const Rejection& rejection) {
    return logged(rejection, rejection.status);
  } catch (const std::bad_alloc& error) {
    return logged(error, ONNXIFI_STATUS_NO_SYSTEM_MEMORY);
  } catch (const std::system_error& error) {
    return logged(error, ONNXIFI_STATUS_NO_SYSTEM_RESOURCES);
  } catch (const std::exception& error) {
    return logged(error, ONNXIFI_STATUS_INTERNAL_ERROR);
  }
}

}  // namespace epforge::onnxifi
