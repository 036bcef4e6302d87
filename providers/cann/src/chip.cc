#include "chip.h"

namespace epforge::cann {

bool IsFloat16Chip(const std::string& soc) {
  // A plain "Ascend910B" is of the first generation; the A2's names go on with a digit.
  for (const char* first : {"Ascend910", "Ascend910A", "Ascend910B", "Ascend910ProA",
                            "Ascend910ProB", "Ascend910PremiumA"}) {
    if (soc == first) return true;
  }
  return soc.rfind("Ascend310", 0) == 0;
}

Chip::Chip(std::string soc, Options& options)
    : name_(std::move(soc)),
      is_float16_chip_(IsFloat16Chip(name_)),
      has_fused_kernels_(!is_float16_chip_ && (name_.rfind("Ascend910B", 0) == 0 ||
                                               name_.rfind("Ascend910_93", 0) == 0)) {
  const std::string mode =
      options
          .TakeChoice("precision_mode", {"allow_fp32_to_fp16", "force_fp32", "force_fp16",
                                         "must_keep_origin_dtype", "allow_mix_precision"})
          .value_or("must_keep_origin_dtype");
  if (mode == "force_fp16") {
    math_ = kUseFloat16;
  } else if (is_float16_chip_) {
    math_ = kAllowLower;
    const bool may_round = mode == "allow_fp32_to_fp16" || mode == "allow_mix_precision";
    feeding_ = may_round ? Feeding::kScaled : Feeding::kSplit;
  } else if (mode == "allow_mix_precision") {
    math_ = kAllowLower;
  }
}

}  // namespace epforge::cann
