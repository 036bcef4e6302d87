#include "core/chips.h"

namespace cann_emulator {
namespace {

// clang-format off
//                               float    float  axes    axes of     image      bfloat capture own
//                               product  conv.          transposed  extent     16             host
constexpr Chip kChipA2  {kA2,    true,    true,  {1, 3}, {1, 3},     1'000'000, true,  true,   false};
constexpr Chip kChipA3  {kA3,    true,    true,  {1, 3}, {1, 3},     1'000'000, true,  true,   false};
constexpr Chip kChip310P{k310P,  false,   false, {1, 3}, {1, 2},     4096,      false, true,   false};
constexpr Chip kChip310B{k310B,  false,   true,  {2, 2}, {1, 0},     4096,      false, false,  true};
constexpr Chip kChip910 {k910,   false,   false, {1, 3}, {1, 2},     4096,      false, false,  false};
// clang-format on

constexpr Soc kSocs[] = {
    {"Ascend910B1", kChipA2},    {"Ascend910B2", kChipA2},    {"Ascend910B2C", kChipA2},
    {"Ascend910B3", kChipA2},    {"Ascend910B4", kChipA2},    {"Ascend910B4-1", kChipA2},
    {"Ascend910_9362", kChipA3}, {"Ascend910_9372", kChipA3}, {"Ascend910_9381", kChipA3},
    {"Ascend910_9382", kChipA3}, {"Ascend910_9391", kChipA3}, {"Ascend910_9392", kChipA3},
    {"Ascend310P1", kChip310P},  {"Ascend310P3", kChip310P},  {"Ascend310P5", kChip310P},
    {"Ascend310P7", kChip310P},  {"Ascend310B1", kChip310B},  {"Ascend310B2", kChip310B},
    {"Ascend310B3", kChip310B},  {"Ascend310B4", kChip310B},  {"Ascend910A", kChip910},
};

}  // namespace

const Soc* FindSoc(std::string_view name) {
  for (const Soc& soc : kSocs) {
    if (name == soc.name) return &soc;
  }
  return nullptr;
}

}  // namespace cann_emulator
