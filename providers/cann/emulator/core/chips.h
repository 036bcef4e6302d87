// What each emulated chip has, from CANN's checks and its tables of kernels.
#pragma once

#include <cstdint>
#include <string_view>

namespace cann_emulator {

// A set of chip families. An A3 has an A2's kernels.
using Families = uint32_t;
enum Family : Families { kA2 = 1, kA3 = 2, k310P = 4, k310B = 8, k910 = 16 };
constexpr Families kA2AndA3 = kA2 | kA3;
constexpr Families kOlderChips = k310P | k310B | k910;

struct Chip {
  bool IsIn(Families families) const { return (family & families) != 0; }

  Family family;
  // Whether the matrix unit takes float and HF32 operands, for each kind of operator.
  bool multiplies_float;
  bool convolves_float;
  // The numbers of spatial axes that a convolution may have, from the least to the most.
  struct Axes {
    bool Has(int64_t count) const { return count >= least && count <= most; }
    int64_t least;
    int64_t most;
  };
  Axes convolution_axes;
  Axes transposed_axes;
  // Of a convolution's input, along each spatial axis.
  int64_t most_image_extent;
  bool has_bfloat16;
  bool can_capture;
  // Whether programs run on the chip's own CPU, which aclrtGetRunMode reports as ACL_DEVICE.
  bool is_own_host;
};

struct Soc {
  const char* name;
  Chip chip;
};

// Null if no such chip is emulated.
const Soc* FindSoc(std::string_view name);

}  // namespace cann_emulator
