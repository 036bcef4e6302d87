#include "aclnnop/aclnn_rotary_position_embedding.h"
#include "core/plan.h"

namespace cann_emulator {
namespace {

// Of CANN's layouts, only the one that both its modes take at every length.
void PlanRotation(Plan& plan, const aclTensor* input, const aclTensor* cos, const aclTensor* sin,
                  int64_t mode, aclTensor* out) {
  const Tensor x = plan.Input(input, "x", kFloats | kHalves, {4, 4});
  const int64_t width = x.shape[3];
  const Shape table{1, x.shape[1], 1, width};
  const Tensor cosines = plan.InputShaped(cos, "cos", Only(x.type), table);
  const Tensor sines = plan.InputShaped(sin, "sin", Only(x.type), table);
  const Tensor y = plan.OutputLike(out, x, x.shape);
  RequireA2AndNd(plan);
  Require(mode == 0 || mode == 1, "mode is not 0 or 1");
  Require(width % 2 == 0 && width < 896, "D must be even, and below 896");
  Require(mode == 0 ? x.shape[0] < 1000 && x.shape[2] < 1000 : x.shape[0] * x.shape[2] < 1000,
          "B and N are too large");
  Require(y.IsDense(), "out must be contiguous");
  plan.kernel = [=](const Operands& at) {
    const std::vector<float> values = Read<float>(at(x));
    const std::vector<float> c = Read<float>(at(cosines).BroadcastTo(x.shape));
    const std::vector<float> s = Read<float>(at(sines).BroadcastTo(x.shape));
    const size_t distance = mode == 0 ? width / 2 : 1;
    std::vector<float> result(values.size());
    for (size_t i = 0; i < result.size(); ++i) {
      const float partner = i / distance % 2 == 0 ? -values[i + distance] : values[i - distance];
      result[i] = values[i] * c[i] + partner * s[i];
    }
    Write(result, at(y));
  };
}

}  // namespace

DEFINE_OPERATOR(RotaryPositionEmbedding, PlanRotation(plan, x, cos, sin, mode, out),
                (x, cos, sin, mode, out), const aclTensor* x, const aclTensor* cos,
                const aclTensor* sin, int64_t mode, aclTensor* out)

}  // namespace cann_emulator
