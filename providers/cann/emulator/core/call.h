// What every entry point goes through: the lock, counters, planted failures and error reporting.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "acl/acl.h"

namespace cann_emulator {

// CANN's codes that the stub headers have no use for.
constexpr int kModelContext = 107004;
constexpr int kStreamNotCaptured = 107029;
constexpr int kForbiddenInCapture = 107030;
constexpr int kDefaultStreamInCapture = 107031;
constexpr int kCaptureInvalidated = 507903;
constexpr int kNullArgument = 161001;
constexpr int kInvalidArgument = 161002;
constexpr int kOperatorRuntimeError = 361001;
constexpr int kOperatorInternalError = 561000;
constexpr int kKernelNotFound = 561003;
constexpr int kNoKernelsPackage = 561112;

// A callable that is borrowed for the length of a call. Much quicker to compile than std::function.
template <typename... Arguments>
class Callback {
 public:
  template <typename Callable>
  Callback(const Callable& callable)
      : callable_(&callable), invoke_([](const void* target, Arguments... arguments) {
          (*static_cast<const Callable*>(target))(arguments...);
        }) {}

  void operator()(Arguments... arguments) const { invoke_(callable_, arguments...); }

 private:
  const void* callable_;
  void (*invoke_)(const void*, Arguments...);
};

struct Failure {
  int code;
  std::string message;
  bool is_violation;
};

// Ends the call because the caller broke a rule.
[[noreturn, gnu::format(printf, 2, 3)]] void Violate(int code, const char* format, ...);
// Ends the call with a failure that a correct caller can meet too.
[[noreturn, gnu::format(printf, 2, 3)]] void Decline(int code, const char* format, ...);

// For an operator's arguments.
inline void Require(bool holds, const char* rule) {
  if (!holds) Violate(kInvalidArgument, "%s", rule);
}

// For the runtime's arguments.
inline void RequireParameter(bool holds, const char* rule) {
  if (!holds) Violate(ACL_ERROR_INVALID_PARAM, "%s", rule);
}

enum class Lifecycle { kFresh, kInitialized, kFinalized };

struct Process {
  // Guards all of the emulator's state. Only kernels run without it.
  std::mutex mutex;
  Lifecycle lifecycle = Lifecycle::kFresh;
  std::map<std::string, int64_t> counters;
  std::vector<std::string> violations;
  std::string failed_call;
  int64_t resets = 0;
};

// The state is never destroyed, because callers release things from their own exit handlers.
template <typename State>
State& Immortal() {
  static State& state = *new State;
  return state;
}

Process& TheProcess();
void Count(const std::string& counter, int64_t amount = 1);
void RequireInitialized();

// Runs `body` under the lock and returns its status. A planted failure is `planted_code`, and
// leaves `body` unrun.
int Call(const char* name, int planted_code, Callback<> body);
// Likewise for calls that release something: they take effect even when made to fail, so that a
// correct caller leaks nothing. `body` is told whether the call will fail.
int ReleasingCall(const char* name, int planted_code, Callback<bool> body);

// Returns and clears this thread's message. The text lasts until the thread asks again.
const char* TakeRecentError();

}  // namespace cann_emulator
