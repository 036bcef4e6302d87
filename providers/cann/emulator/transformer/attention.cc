// Fused attention, for one query and for many.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <optional>

#include "aclnnop/aclnn_incre_flash_attention_v4.h"
#include "aclnnop/aclnn_prompt_flash_attention_v3.h"
#include "core/elementwise.h"

namespace cann_emulator {
namespace {

enum SparseMode { kFullMask = 0, kFromTopLeft = 2, kFromBottomRight = 3, kBand = 4 };

constexpr int64_t kTriangleSide = 2048;
// What a hidden score is replaced with.
constexpr float kHiddenScore = -1e12f;

struct Attention {
  Tensor queries;
  Tensor keys;
  Tensor values;
  Tensor out;
  float scale;
  // Of each sequence's keys.
  Shape lengths;
  std::optional<Tensor> mask = {};
  int64_t mode = kFullMask;
  // How many keys before its own a query of a band sees.
  int64_t reach = 0;
};

// The operands that the two operators have in common.
struct Heads {
  const char* layout;
  int64_t count;
  int64_t shared;
  int64_t precision;
  const aclIntArray* lengths;
};

Attention PlanHeads(Plan& plan, const aclTensor* query, const Tensor& k, const Tensor& v,
                    const Heads& heads, double scale, const aclTensor* out) {
  Require(heads.layout && std::strcmp(heads.layout, "BNSD") == 0, "only BNSD is emulated");
  Require(heads.precision == 0, "only innerPrecise 0 is emulated");
  const Tensor q = plan.Input(query, "query", Only(k.type), {4, 4});
  const int64_t batch = q.shape[0];
  const int64_t shared = heads.shared == 0 ? heads.count : heads.shared;
  Require(v.type == k.type && v.shape == k.shape && q.shape[1] == heads.count &&
              k.shape == Shape{batch, shared, k.shape[2], q.shape[3]},
          "query, key, value and the numbers of heads do not fit");
  Require(shared > 0 && heads.count % shared == 0 && heads.count / shared <= 64,
          "1 to 64 heads must share each key");
  Require(batch <= 65536 && heads.count <= 256 && k.shape[2] <= 20971520, "B, N or S is too large");
  Require(q.shape[3] <= 512 && q.shape[3] % 16 == 0, "D must be a multiple of 16, up to 512");
  const Tensor y = plan.OutputLike(out, q, q.shape);
  Require(q.IsDense() && k.IsDense() && v.IsDense() && y.IsDense(),
          "every tensor must be contiguous");

  Shape lengths = heads.lengths ? plan.Integers(heads.lengths, "the lengths") : Shape{k.shape[2]};
  if (lengths.size() == 1) lengths.resize(batch, lengths.front());
  Require(static_cast<int64_t>(lengths.size()) == batch, "there must be one length, or B");
  for (int64_t length : lengths) {
    Require(length > 0 && length <= k.shape[2], "a length is not from 1 to the keys' S");
  }
  return {q, k, v, y, static_cast<float>(scale), lengths};
}

// CANN's kernel takes its pieces of mask from this, and so is wrong with any other.
void RequireTriangle(const Tensor& mask) {
  std::vector<std::byte> steps(2 * kTriangleSide, std::byte{1});
  std::fill_n(steps.begin(), kTriangleSide, std::byte{0});
  for (int64_t row = 0; row < kTriangleSide; ++row) {
    if (std::memcmp(mask.data + row * kTriangleSide, &steps[kTriangleSide - 1 - row],
                    kTriangleSide) != 0) {
      Violate(ACL_ERROR_RT_AICORE_EXCEPTION, "attenMask was not 1 just above the diagonal");
    }
  }
}

bool IsHidden(const Attention& a, int64_t item, int64_t query, int64_t key) {
  if (!a.mask) return false;
  const int64_t count = a.queries.shape[2];
  if (a.mode == kFullMask) {
    return a.mask->data[(item * count + query) * a.keys.shape[2] + key] != std::byte{0};
  }
  const int64_t own = a.mode == kFromTopLeft ? query : query + a.lengths[item] - count;
  return key > own || (a.mode == kBand && key < own - a.reach);
}

// The weights are rounded before the second product, and divided by their sum after it. A hidden
// value is multiplied too, so one that is NaN spoils the result.
void Mix(std::vector<float>& scores, aclDataType type, const std::vector<float>& values,
         float* result) {
  const float largest = std::accumulate(scores.begin(), scores.end(), scores[0], Larger<float>);
  double sum = 0;
  for (float& score : scores) sum += score = std::exp(score - largest);
  RoundTo(type, scores);
  const size_t width = values.size() / scores.size();
  for (size_t key = 0; key < scores.size(); ++key) {
    for (size_t i = 0; i < width; ++i) result[i] += scores[key] * values[key * width + i];
  }
  for (size_t i = 0; i < width; ++i) result[i] /= sum;
}

// For the heads of one sequence that share a matrix of keys.
void AttendGroup(const Attention& a, int64_t item, int64_t group) {
  const auto part = [&](const Tensor& tensor) {
    const int64_t heads = tensor.shape[1] / a.keys.shape[1];
    return tensor.Slice(0, item, 1).Slice(1, group * heads, heads);
  };
  const int64_t length = a.lengths[item];
  const int64_t width = a.keys.shape[3];
  const std::vector<float> queries = Read<float>(part(a.queries));
  const std::vector<float> keys = Read<float>(part(a.keys).Slice(2, 0, length));
  const std::vector<float> values = Read<float>(part(a.values).Slice(2, 0, length));
  std::vector<float> result(queries.size());
  std::vector<float> scores(length);
  for (size_t first = 0; first < queries.size(); first += width) {
    const float* query = &queries[first];
    const int64_t place = first / width % a.queries.shape[2];
    bool sees_any = false;
    for (int64_t key = 0; key < length; ++key) {
      scores[key] = kHiddenScore;
      if (IsHidden(a, item, place, key)) continue;
      scores[key] = a.scale * std::inner_product(query, query + width, &keys[key * width], 0.0f);
      sees_any = true;
    }
    if (!sees_any) Violate(ACL_ERROR_RT_AICORE_EXCEPTION, "a query saw no key");
    Mix(scores, a.out.type, values, &result[first]);
  }
  Write(result, part(a.out));
}

void PlanAttending(Plan& plan, Attention planned, const aclTensor* mask) {
  const Shape& shape = planned.queries.shape;
  if (mask || planned.mode != kFullMask) {
    const Shape full{shape[0], 1, shape[2], planned.keys.shape[2]};
    planned.mask =
        plan.InputShaped(mask, "attenMask", Only(ACL_BOOL),
                         planned.mode == kFullMask ? full : Shape{kTriangleSide, kTriangleSide});
    Require(planned.mask->IsDense(), "attenMask must be contiguous");
  }
  RequireA2AndNd(plan);
  plan.kernel = [=](const Operands& at) {
    Attention a = planned;
    for (Tensor* tensor : {&a.queries, &a.keys, &a.values, &a.out}) *tensor = at(*tensor);
    if (a.mask) a.mask = at(*a.mask);
    if (a.mode != kFullMask) RequireTriangle(*a.mask);
    for (int64_t item = 0; item < a.keys.shape[0]; ++item) {
      for (int64_t group = 0; group < a.keys.shape[1]; ++group) AttendGroup(a, item, group);
    }
  };
}

void RequireAbsent(std::initializer_list<const void*> operands) {
  for (const void* operand : operands) {
    Require(!operand, "the emulator has no bias, quantisation, paging or padding");
  }
}

Tensor OnlyTensorOf(Plan& plan, const aclTensorList* list) {
  const std::vector<Tensor> tensors = plan.Inputs(list, kHalves, {4, 4});
  Require(tensors.size() == 1, "only lists of one tensor are emulated");
  return tensors.front();
}

}  // namespace

extern "C" aclnnStatus aclnnIncreFlashAttentionV4GetWorkspaceSize(
    const aclTensor* query, const aclTensorList* key, const aclTensorList* value,
    const aclTensor* bias, const aclTensor* mask, const aclIntArray* lengths, const aclTensor* q1,
    const aclTensor* q2, const aclTensor* q3, const aclTensor* q4, const aclTensor* q5,
    const aclTensor* q6, const aclTensor* q7, const aclTensor* pages, const aclTensor* padding,
    int64_t heads, double scale, char* layout, int64_t shared_heads, int64_t page_size,
    int64_t precision, const aclTensor* out, uint64_t* size, aclOpExecutor** executor) {
  const Arguments arguments{
      query, key, value, bias,    mask,  lengths, q1,     q2,           q3,        q4,        q5,
      q6,    q7,  pages, padding, heads, scale,   layout, shared_heads, page_size, precision, out};
  return Prepare(__func__, arguments, size, executor, [&](Plan& plan) {
    RequireAbsent({bias, q1, q2, q3, q4, q5, q6, q7, pages, padding});
    Require(page_size == 0, "blockSize must be 0");
    const Tensor k = OnlyTensorOf(plan, key);
    const Tensor v = OnlyTensorOf(plan, value);
    const Attention attention =
        PlanHeads(plan, query, k, v, {layout, heads, shared_heads, precision, lengths}, scale, out);
    Require(attention.queries.shape[2] == 1, "the query's S must be 1");
    PlanAttending(plan, attention, mask);
  });
}
DEFINE_LAUNCH(IncreFlashAttentionV4)

extern "C" aclnnStatus aclnnPromptFlashAttentionV3GetWorkspaceSize(
    const aclTensor* query, const aclTensor* key, const aclTensor* value, const aclTensor* bias,
    const aclTensor* mask, const aclIntArray* query_lengths, const aclIntArray* lengths,
    const aclTensor* q1, const aclTensor* q2, const aclTensor* q3, const aclTensor* q4,
    const aclTensor* q5, int64_t heads, double scale, int64_t before, int64_t after, char* layout,
    int64_t shared_heads, int64_t mode, int64_t precision, const aclTensor* out, uint64_t* size,
    aclOpExecutor** executor) {
  const Arguments arguments{query,  key,   value,  bias,         mask, query_lengths, lengths,
                            q1,     q2,    q3,     q4,           q5,   heads,         scale,
                            before, after, layout, shared_heads, mode, precision,     out};
  return Prepare(__func__, arguments, size, executor, [&](Plan& plan) {
    RequireAbsent({bias, query_lengths, q1, q2, q3, q4, q5});
    const Tensor k = plan.Input(key, "key", kHalves, {4, 4});
    const Tensor v = plan.Input(value, "value", kHalves, {4, 4});
    Attention attention =
        PlanHeads(plan, query, k, v, {layout, heads, shared_heads, precision, lengths}, scale, out);
    Require(mode == kFullMask || (mode >= kFromTopLeft && mode <= kBand),
            "sparseMode is not 0, 2, 3 or 4");
    Require(after == (mode == kFullMask ? INT32_MAX : 0) &&
                (mode == kBand ? before >= 0 && before <= INT32_MAX : before == INT32_MAX),
            "preTokens or nextTokens does not suit sparseMode");
    attention.mode = mode;
    attention.reach = before;
    PlanAttending(plan, attention, mask);
  });
}
DEFINE_LAUNCH(PromptFlashAttentionV3)

}  // namespace cann_emulator
