#include "chip.h"

namespace epforge::cann {
namespace {

// What the 310P, the 310B and the first 910 all lack.
ChipLimits OlderChip() {
  ChipLimits limits;
  limits.has_float32_product = false;
  limits.has_float32_convolution = false;
  limits.has_transposed_volume_convolution = false;
  limits.max_image_extent = 4096;
  limits.max_window_extent = 255;
  limits.has_pointwise_convolution = false;
  limits.has_integer_product = false;
  limits.has_bfloat16 = false;
  limits.has_fused_kernels = false;
  limits.has_float32_max_pool = false;
  limits.has_int64_kernels = false;
  return limits;
}

ChipLimits Ascend310P() {
  ChipLimits limits = OlderChip();
  limits.has_convolution_weight_format = true;
  limits.has_int32_sum = false;
  limits.has_exact_int32_choices = false;
  limits.rounds_large_floats = false;
  return limits;
}

ChipLimits First910() {
  ChipLimits limits = Ascend310P();
  limits.has_convolution_weight_format = false;
  limits.has_int32_sum = true;
  limits.sorts_float32 = false;
  limits.can_capture = false;
  return limits;
}

ChipLimits Unknown310() {
  ChipLimits limits = First910();
  limits.has_line_convolution = false;
  limits.has_volume_convolution = false;
  limits.has_transposed_convolution = false;
  limits.has_batch_norm = false;
  limits.has_int64_range = false;
  limits.has_integer_arg_min = false;
  return limits;
}

ChipLimits Ascend310B() {
  ChipLimits limits = Unknown310();
  limits.has_float32_convolution = true;
  limits.has_exact_int32_choices = true;
  limits.rounds_large_floats = true;
  limits.sorts_float32 = true;
  return limits;
}

ChipLimits UnknownChip() {
  ChipLimits limits;
  limits.has_pointwise_convolution = false;
  limits.has_fused_kernels = false;
  return limits;
}

}  // namespace

ChipLimits LimitsOf(const std::string& soc) {
  // A plain "Ascend910B" is of the first generation; the A2's names go on with a digit.
  for (const char* first : {"Ascend910", "Ascend910A", "Ascend910B", "Ascend910ProA",
                            "Ascend910ProB", "Ascend910PremiumA"}) {
    if (soc == first) return First910();
  }
  const auto starts_with = [&](const char* prefix) { return soc.rfind(prefix, 0) == 0; };
  if (starts_with("Ascend910B") || starts_with("Ascend910_93")) return {};
  if (starts_with("Ascend310P")) return Ascend310P();
  if (starts_with("Ascend310B")) return Ascend310B();
  return starts_with("Ascend310") ? Unknown310() : UnknownChip();
}

Chip::Chip(std::string soc, Options& options) : name_(std::move(soc)), limits_(LimitsOf(name_)) {
  const std::string mode =
      options
          .TakeChoice("precision_mode", {"allow_fp32_to_fp16", "force_fp32", "force_fp16",
                                         "must_keep_origin_dtype", "allow_mix_precision"})
          .value_or("must_keep_origin_dtype");
  const auto precision = [&](bool has_float32) -> Precision {
    if (mode == "force_fp16") return {Feeding::kAsTheyAre, kUseFloat16};
    const bool may_mix = mode == "allow_mix_precision";
    if (has_float32) return {Feeding::kAsTheyAre, may_mix ? kAllowLower : kKeepType};
    const bool may_round = may_mix || mode == "allow_fp32_to_fp16";
    return {may_round ? Feeding::kScaled : Feeding::kSplit, kAllowLower};
  };
  products_ = precision(limits_.has_float32_product);
  convolutions_ = precision(limits_.has_float32_convolution);
}

}  // namespace epforge::cann
