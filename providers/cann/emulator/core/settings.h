// The emulated host, and the faults that tests plant in it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/chips.h"

namespace cann_emulator {

enum class Kernels { kInstalled, kMissing, kOtherChip };

struct Settings {
  // Starts from the environment.
  Settings();

  // Returns what is wrong with the setting, or nothing once it is made.
  std::string Set(const std::string& name, const std::string& value);

  Chip chip;
  // Stays valid when the chip is changed.
  const char* soc;
  int64_t devices;
  // Physical devices, in the order of their ids. Empty means all.
  std::vector<int> visible_devices;
  int64_t memory_limit;
  Kernels kernels;
  bool refuses_fp32_convolution;
  bool refuses_repetition;
  bool refuses_shortcuts;
  std::string wrong_result;
  // The operator whose GetWorkspaceSize turns every call down.
  std::string refuse;
  // A folder.
  std::string call_log;
  // Counts down to the call that fails.
  int64_t fail_call;

  // Each setting as it was last given.
  std::map<std::string, std::string> texts;
  // Reported by aclInit.
  std::string environment_error;
};

Settings& TheSettings();

// The physical device behind each device id.
std::vector<int> VisibleDevices();

}  // namespace cann_emulator
