#include <algorithm>
#include <array>
#include <cmath>

#include "aclnnop/aclnn_avgpool2d.h"
#include "aclnnop/aclnn_max_pool.h"
#include "core/elementwise.h"
#include "nn/cube.h"

namespace cann_emulator {
namespace {

struct PooledAxis {
  int64_t input;
  int64_t kernel;
  int64_t stride;
  int64_t pad_begin;
  int64_t pad_end;
  int64_t output = 0;

  int64_t Start(int64_t index) const { return index * stride - pad_begin; }
};

struct Pooling {
  std::array<PooledAxis, 2> axes;
  Shape shape;
};

using Pair = std::array<int64_t, 2>;

// One value serves both axes, and none means `absent` if there is one.
Pair ReadPair(Plan& plan, const aclIntArray* handle, const char* name,
              const Pair* absent = nullptr) {
  const Shape values = plan.Integers(handle, name);
  if (values.empty() && absent != nullptr) return *absent;
  if (values.empty() || values.size() > 2) {
    Violate(kInvalidArgument, "%s needs 1 or 2 values", name);
  }
  return {values.front(), values.back()};
}

Pooling SizePooling(const Tensor& x, Pair kernel, Pair stride, Pair begin, Pair end, bool ceil) {
  Require(Product(x.shape, x.shape.size() - 3) != 0, "only the batch can be empty");
  Pooling pooling{{}, x.shape};
  for (size_t i = 0; i < 2; ++i) {
    int64_t& length = pooling.shape[x.shape.size() - 2 + i];
    PooledAxis& axis = pooling.axes[i] = {length, kernel[i], stride[i], begin[i], end[i]};
    Require(axis.kernel > 0 && axis.stride > 0, "kernels and strides must be positive");
    Require(axis.pad_begin >= 0 && axis.pad_end >= 0, "a pad is negative");
    Require(axis.pad_begin + axis.pad_end <= axis.kernel, "an axis's pads exceed the kernel");
    const int64_t room =
        length + axis.pad_begin + axis.pad_end - axis.kernel + (ceil ? axis.stride - 1 : 0);
    Require(room >= 0, "the kernel is larger than the padded input");
    axis.output = room / axis.stride + 1;
    if (ceil && axis.Start(axis.output - 1) >= length) --axis.output;
    Require(axis.output > 0, "no window starts in the input");
    length = axis.output;
  }
  return pooling;
}

// `finish` is given the fold of a window, how many elements that had, and how many with padding.
template <typename Fold, typename Finish>
std::vector<float> Pool(const Pooling& pooling, const std::vector<float>& input, float initial,
                        Fold fold, Finish finish) {
  const PooledAxis height = pooling.axes[0];
  const PooledAxis width = pooling.axes[1];
  std::vector<float> result(Product(pooling.shape));
  float* target = result.data();
  for (size_t plane = 0; plane < input.size(); plane += height.input * width.input) {
    for (int64_t i = 0; i < height.output; ++i) {
      const int64_t top = height.Start(i);
      const int64_t bottom = std::min(top + height.kernel, height.input + height.pad_end);
      for (int64_t j = 0; j < width.output; ++j) {
        const int64_t left = width.Start(j);
        const int64_t right = std::min(left + width.kernel, width.input + width.pad_end);
        float folded = initial;
        int64_t count = 0;
        for (int64_t y = std::max<int64_t>(top, 0); y < std::min(bottom, height.input); ++y) {
          for (int64_t x = std::max<int64_t>(left, 0); x < std::min(right, width.input); ++x) {
            folded = fold(folded, input[plane + y * width.input + x]);
            ++count;
          }
        }
        *target++ = finish(folded, count, (bottom - top) * (right - left));
      }
    }
  }
  return result;
}

std::vector<float> PoolMaxima(const Pooling& pooling, const std::vector<float>& input) {
  return Pool(
      pooling, input, -INFINITY, [](float a, float b) { return Larger(a, b); },
      [](float maximum, int64_t, int64_t) { return maximum; });
}

// The matrix unit pools, with an identity matrix over each 32 bytes of channels. Its zeros turn an
// infinity or a NaN into NaN in the other channels. At least 8 channels share a matrix.
void MixChannels(const Shape& shape, std::vector<float>& values) {
  constexpr int64_t kGroup = 8;
  const int64_t channels = shape.end()[-3];
  const int64_t area = Product(shape, shape.size() - 2);
  const std::vector<float> given = values;
  for (int64_t i = 0; i < Product(shape); ++i) {
    if (std::isfinite(given[i])) continue;
    const int64_t own = i / area % channels;
    const int64_t first = own / kGroup * kGroup;
    for (int64_t other = first; other < std::min(first + kGroup, channels); ++other) {
      if (other != own) values[i + (other - own) * area] = NAN;
    }
  }
}

}  // namespace

extern "C" aclnnStatus aclnnMaxPoolGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* kernel_shape, const aclIntArray* strides,
    int64_t auto_pad, const aclIntArray* pads, const aclIntArray* dilations, int64_t ceil_mode,
    aclTensor* out, uint64_t* size, aclOpExecutor** executor) {
  const Arguments arguments{self, kernel_shape, strides, auto_pad, pads, dilations, ceil_mode, out};
  return Prepare(__func__, arguments, size, executor, [&](Plan& plan) {
    const Types types = plan.chip.IsIn(kA2AndA3) ? kFloats : Only(ACL_FLOAT16);
    const Tensor x = plan.Input(self, "self", types, {3, 4});
    Require(auto_pad == 0, "autoPad must be 0");
    const Shape steps = plan.Integers(dilations, "dilations");
    Require(steps.size() <= 4 && steps.size() != 3 && steps == Shape(steps.size(), 1),
            "dilations must be 0, 1, 2 or 4 ones");
    Shape sides = plan.Integers(pads, "pads");
    Require(sides.size() <= 4 && sides.size() != 3, "pads needs 0, 1, 2 or 4 values");
    if (sides.empty()) sides.push_back(0);
    const auto side = [&](size_t i) { return sides[i % sides.size()]; };
    const Pair kernel = ReadPair(plan, kernel_shape, "kernelShape");
    const Pair ones{1, 1};
    const Pooling pooling = SizePooling(x, kernel, ReadPair(plan, strides, "strides", &ones),
                                        {side(0), side(1)}, {side(2), side(3)}, ceil_mode != 0);
    const Tensor y = plan.OutputLike(out, x, pooling.shape);
    plan.kernel = [=](const Operands& at) {
      Write(PoolMaxima(pooling, Read<float>(at(x))), at(y));
    };
  });
}
DEFINE_LAUNCH(MaxPool)

extern "C" aclnnStatus aclnnAvgPool2dGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* kernel_size, const aclIntArray* strides,
    const aclIntArray* paddings, bool ceil_mode, bool count_include_pad, int64_t divisor_override,
    int8_t cube_math_type, aclTensor* out, uint64_t* size, aclOpExecutor** executor) {
  const Arguments arguments{self,      kernel_size,       strides,          paddings,
                            ceil_mode, count_include_pad, divisor_override, cube_math_type,
                            out};
  return Prepare(__func__, arguments, size, executor, [&](Plan& plan) {
    const Tensor x = plan.Input(self, "self", kFloats, {3, 4});
    RequireNotNd(x);
    Require(x.size() != 0, "self cannot be empty");
    const Precision precision = CubePrecision(plan.chip.convolves_float, x.type, cube_math_type);
    Require(precision != Precision::kHf32, "there is no HF32 form: cubeMathType must be 0 or 2");
    const Pair kernel = ReadPair(plan, kernel_size, "kernelSize");
    const Pair pads = ReadPair(plan, paddings, "paddings");
    const Pooling pooling =
        SizePooling(x, kernel, ReadPair(plan, strides, "strides", &kernel), pads, pads, ceil_mode);
    const Tensor y = plan.OutputLike(out, x, pooling.shape);
    const bool is_global = pads == Pair{0, 0} && kernel == Pair{x.shape.end()[-2], x.shape.back()};
    plan.kernel = [=](const Operands& at) {
      std::vector<float> input = Read<float>(at(x));
      RoundOperand(precision, input);
      if (!is_global) MixChannels(x.shape, input);
      const auto average = [&](float sum, int64_t count, int64_t padded_count) {
        const int64_t divisor = count_include_pad ? padded_count : count;
        return sum / static_cast<float>(divisor_override != 0 ? divisor_override : divisor);
      };
      std::vector<float> result = Pool(pooling, input, 0, std::plus<float>(), average);
      WriteResult(precision, result, at(y));
    };
  });
}
DEFINE_LAUNCH(AvgPool2d)

}  // namespace cann_emulator
