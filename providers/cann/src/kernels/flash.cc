#include "kernels/flash.h"

#include <algorithm>

#include "kernels/registry.h"

namespace epforge::cann {
namespace {

// CANN takes this one triangle for a causal mask of any size.
constexpr int64_t kMaskSide = 2048;
constexpr int64_t kUnlimited = INT32_MAX;
constexpr int64_t kHighPrecision = 0;

}  // namespace

bool HasFlash(const Chip& chip, DataType type) {
  static const bool is_installed =
      HasOperator("IncreFlashAttentionV4") && HasOperator("PromptFlashAttentionV3");
  return is_installed && chip.has_fused_kernels() && kNarrowFloats.Has(type);
}

bool FitsFlash(const Shape& queries, const Shape& keys) {
  // For a width that is no multiple of 16, CANN pads a copy of the whole cache.
  return queries[0] <= 65536 && queries[1] <= 256 && queries[1] / keys[1] <= 64 &&
         std::max(queries[2], keys[2]) <= 20 << 20 && queries[3] <= 512 && queries[3] % 16 == 0;
}

bool HasSizes(const Graph& graph, const Op& op) {
  return std::all_of(op.inputs.begin(), op.inputs.begin() + 3, [&](ValueId id) {
    const std::optional<Shape>& shape = graph.values[id].shape;
    return shape && shape->size() >= 2 && IsStatic(*shape) && ElementCount(*shape) > 0;
  });
}

void KeepCausalMask(Chip& chip, const Kernels::Keep& keep) {
  if (chip.causal_mask) return;
  std::vector<uint8_t> hidden(kMaskSide * kMaskSide, 1);
  for (int64_t row = 0; row < kMaskSide; ++row) std::fill_n(&hidden[row * kMaskSide], row + 1, 0);
  chip.causal_mask = reinterpret_cast<int64_t>(keep(hidden.data(), hidden.size()));
}

void Attend(Launcher& l, const Flash& flash) {
  char* const layout = const_cast<char*>("BNSD");
  const int64_t heads = flash.queries.shape[1];
  const int64_t groups = flash.keys.shape[1];
  const double scale = flash.scale;
  std::optional<Tensor> mask = flash.mask ? std::optional(flash.mask->Plain()) : std::nullopt;
  // The null operands are for a bias, quantisation and paging.
  if (flash.queries.shape[2] == 1) {
    return l.Call(ACLNN(IncreFlashAttentionV4), flash.queries.Plain(),
                  std::vector{flash.keys.Plain()}, std::vector{flash.values.Plain()}, nullptr, mask,
                  flash.lengths, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr,
                  nullptr, nullptr, heads, scale, layout, groups, /*blockSize=*/int64_t{0},
                  kHighPrecision, flash.out.Plain());
  }
  const bool is_causal = flash.sight != Sight::kMasked;
  if (is_causal) {
    mask = Tensor({Place::kFixed, l.chip.causal_mask}, DataType::kBool, {kMaskSide, kMaskSide});
  }
  const int64_t before = flash.sight == Sight::kWindow ? flash.window - 1 : kUnlimited;
  const int64_t after = is_causal ? 0 : kUnlimited;
  l.Call(ACLNN(PromptFlashAttentionV3), flash.queries.Plain(), flash.keys.Plain(),
         flash.values.Plain(), nullptr, mask, nullptr, flash.lengths, nullptr, nullptr, nullptr,
         nullptr, nullptr, heads, scale, before, after, layout, groups,
         static_cast<int64_t>(flash.sight), kHighPrecision, flash.out.Plain());
}

}  // namespace epforge::cann
