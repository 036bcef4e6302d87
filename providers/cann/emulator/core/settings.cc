#include "core/settings.h"

#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include "core/call.h"

namespace cann_emulator {
namespace {

constexpr int64_t kMaxDevices = 16;

bool ParseNumber(std::string_view text, int64_t most, int64_t& number) {
  int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end || value < 0 || value > most) return false;
  number = value;
  return true;
}

bool SetSoc(Settings& settings, std::string_view text) {
  const Soc* soc = FindSoc(text);
  if (soc == nullptr) return false;
  settings.soc = soc->name;
  settings.chip = soc->chip;
  return true;
}

bool SetVisibleDevices(Settings& settings, std::string_view text) {
  std::vector<int> devices;
  while (!text.empty()) {
    const std::string_view item = text.substr(0, text.find(','));
    int64_t device = 0;
    if (!ParseNumber(item, INT32_MAX, device)) return false;
    if (std::count(devices.begin(), devices.end(), device) != 0) return false;
    devices.push_back(static_cast<int>(device));
    text.remove_prefix(std::min(item.size() + 1, text.size()));
  }
  settings.visible_devices = devices;
  return true;
}

bool SetKernels(Settings& settings, std::string_view text) {
  if (text != "installed" && text != "missing" && text != "other_chip") return false;
  settings.kernels = text == "installed" ? Kernels::kInstalled
                     : text == "missing" ? Kernels::kMissing
                                         : Kernels::kOtherChip;
  return true;
}

template <bool Settings::* kField>
bool SetRefusal(Settings& settings, std::string_view text) {
  if (text != "accept" && text != "refuse") return false;
  settings.*kField = text == "refuse";
  return true;
}

template <std::string Settings::* kField>
bool SetOperator(Settings& settings, std::string_view text) {
  if (!text.empty() && text.substr(0, 5) != "aclnn") return false;
  settings.*kField = text;
  return true;
}

bool SetCallLog(Settings& settings, std::string_view text) {
  struct stat info;
  const std::string folder(text);
  if (!folder.empty() && (stat(folder.c_str(), &info) != 0 || !S_ISDIR(info.st_mode))) return false;
  settings.call_log = folder;
  return true;
}

template <int64_t Settings::* kField, int64_t kMost = INT64_MAX>
bool SetNumber(Settings& settings, std::string_view text) {
  return ParseNumber(text, kMost, settings.*kField);
}

struct Option {
  const char* name;
  const char* variable;
  const char* initial;
  const char* expected;
  bool (*set)(Settings&, std::string_view);
};

constexpr Option kOptions[] = {
    {"soc", "EPFORGE_CANN_EMULATOR_SOC", "Ascend910B3",
     "an emulated chip, such as Ascend910B3 or Ascend310P3", SetSoc},
    {"devices", "EPFORGE_CANN_EMULATOR_DEVICES", "1", "a number from 0 to 16",
     SetNumber<&Settings::devices, kMaxDevices>},
    {"visible_devices", "ASCEND_RT_VISIBLE_DEVICES", "", "distinct numbers such as 0,2",
     SetVisibleDevices},
    {"memory_limit", "EPFORGE_CANN_EMULATOR_MEMORY_LIMIT", "8589934592", "a number of bytes",
     SetNumber<&Settings::memory_limit>},
    {"kernels", "EPFORGE_CANN_EMULATOR_KERNELS", "installed", "installed, missing or other_chip",
     SetKernels},
    {"fp32_convolution", "EPFORGE_CANN_EMULATOR_FP32_CONVOLUTION", "accept", "accept or refuse",
     SetRefusal<&Settings::refuses_fp32_convolution>},
    {"repeatable", "EPFORGE_CANN_EMULATOR_REPEATABLE", "accept", "accept or refuse",
     SetRefusal<&Settings::refuses_repetition>},
    {"shortcuts", "EPFORGE_CANN_EMULATOR_SHORTCUTS", "accept", "accept or refuse",
     SetRefusal<&Settings::refuses_shortcuts>},
    {"wrong_result", "EPFORGE_CANN_EMULATOR_WRONG_RESULT", "", "an operator such as aclnnRelu",
     SetOperator<&Settings::wrong_result>},
    {"refuse", "EPFORGE_CANN_EMULATOR_REFUSE", "", "an operator such as aclnnRelu",
     SetOperator<&Settings::refuse>},
    {"call_log", "EPFORGE_CANN_EMULATOR_CALL_LOG", "", "a folder that exists", SetCallLog},
    {"fail_call", "EPFORGE_CANN_EMULATOR_FAIL_CALL", "0", "a number of calls",
     SetNumber<&Settings::fail_call>},
};

}  // namespace

Settings::Settings() {
  for (const Option& option : kOptions) {
    Set(option.name, option.initial);
    const char* value = std::getenv(option.variable);
    if (value == nullptr || *value == '\0') continue;
    const std::string error = Set(option.name, value);
    if (!error.empty()) environment_error = option.variable + (": " + error);
  }
}

std::string Settings::Set(const std::string& name, const std::string& value) {
  for (const Option& option : kOptions) {
    if (name != option.name) continue;
    if (!option.set(*this, value)) return "'" + value + "' is not " + option.expected;
    texts[name] = value;
    return "";
  }
  return "there is no such setting";
}

Settings& TheSettings() { return Immortal<Settings>(); }

std::vector<int> VisibleDevices() {
  const Settings& settings = TheSettings();
  std::vector<int> devices;
  if (settings.visible_devices.empty()) {
    for (int device = 0; device < settings.devices; ++device) devices.push_back(device);
  }
  for (int device : settings.visible_devices) {
    if (device >= settings.devices) break;  // CANN ignores the rest of the list too.
    devices.push_back(device);
  }
  return devices;
}

}  // namespace cann_emulator
