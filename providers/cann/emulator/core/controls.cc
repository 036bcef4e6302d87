// The controls for tests. Returned text lasts until the thread's next call of a control.

#include "core/call.h"
#include "core/settings.h"

namespace cann_emulator {
namespace {

const char* Answer(std::string text) {
  thread_local std::string answer;
  answer = std::move(text);
  return answer.c_str();
}

}  // namespace

// Returns what is wrong with the setting, or empty text.
extern "C" const char* EpforgeEmulatorSet(const char* name, const char* value) {
  const std::lock_guard lock(TheProcess().mutex);
  std::string error = TheSettings().Set(name, value);
  if (error.empty() && name == std::string("fail_call")) TheProcess().failed_call.clear();
  return Answer(std::move(error));
}

// Returns a setting, "counters" (a name and a number on each line), "violations" (one on each
// line) or "failed_call". Any other name gives null.
extern "C" const char* EpforgeEmulatorGet(const char* name) {
  Process& process = TheProcess();
  const std::lock_guard lock(process.mutex);
  const std::string wanted = name;
  std::string text;
  if (wanted == "counters") {
    for (const auto& [counter, value] : process.counters) {
      text += counter + ' ' + std::to_string(value) + '\n';
    }
  } else if (wanted == "violations") {
    for (const std::string& violation : process.violations) text += violation + '\n';
  } else if (wanted == "failed_call") {
    text = process.failed_call;
  } else if (wanted == "fail_call") {
    text = std::to_string(TheSettings().fail_call);
  } else if (TheSettings().texts.count(wanted) != 0) {
    text = TheSettings().texts[wanted];
  } else {
    return nullptr;
  }
  return Answer(std::move(text));
}

// Forgets the violations, the failed call and all counts but those of live objects.
extern "C" void EpforgeEmulatorReset() {
  Process& process = TheProcess();
  const std::lock_guard lock(process.mutex);
  for (auto& [counter, value] : process.counters) {
    if (counter.rfind("live.", 0) != 0) value = 0;
  }
  process.violations.clear();
  process.failed_call.clear();
  ++process.resets;
}

}  // namespace cann_emulator
