#include <cmath>
#include <optional>

#include "aclnnop/aclnn_add_rms_norm.h"
#include "aclnnop/aclnn_batch_norm.h"
#include "aclnnop/aclnn_layer_norm.h"
#include "aclnnop/aclnn_logsoftmax.h"
#include "aclnnop/aclnn_rms_norm.h"
#include "aclnnop/aclnn_softmax.h"
#include "core/elementwise.h"

namespace cann_emulator {
namespace {

using OptionalTensor = std::optional<Tensor>;

OptionalTensor OptionalInput(Plan& plan, const aclTensor* handle, const char* name, Types types,
                             const Shape& shape) {
  if (handle == nullptr) return std::nullopt;
  return plan.InputShaped(handle, name, types, shape);
}

std::vector<float> ReadOr(const Operands& at, const OptionalTensor& tensor, int64_t count,
                          float absent) {
  return tensor ? Read<float>(at(*tensor)) : std::vector<float>(count, absent);
}

// Normalises `count` values in place, and returns their mean and reciprocal deviation.
std::pair<double, double> Standardize(float* values, int64_t count, double epsilon) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += values[i];
  const double mean = sum / static_cast<double>(count);
  double squares = 0;
  for (int64_t i = 0; i < count; ++i) squares += (values[i] - mean) * (values[i] - mean);
  const double rstd = 1 / std::sqrt(squares / static_cast<double>(count) + epsilon);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>((values[i] - mean) * rstd);
  return {mean, rstd};
}

void SoftmaxRow(double* row, int64_t length, bool is_logarithmic) {
  double maximum = row[0];
  for (int64_t i = 0; i < length; ++i) maximum = Larger(maximum, row[i]);
  double sum = 0;
  for (int64_t i = 0; i < length; ++i) {
    const double power = std::exp(row[i] - maximum);
    sum += power;
    row[i] = is_logarithmic ? row[i] - maximum : power;
  }
  const double log_sum = std::log(sum);
  for (int64_t i = 0; i < length; ++i) row[i] = is_logarithmic ? row[i] - log_sum : row[i] / sum;
}

void PlanSoftmax(Plan& plan, const aclTensor* self, int64_t dim, aclTensor* out,
                 bool is_logarithmic) {
  const Tensor x = plan.Input(self, "self", kReals, {is_logarithmic ? 1 : 0, 8});
  const Tensor y = plan.OutputLike(out, x, x.shape);
  const int64_t axis = CheckAxis(dim, x.rank());
  Shape axis_last;
  for (int64_t i = 1; i <= x.rank(); ++i) axis_last.push_back((axis + i) % x.rank());
  const int64_t length = x.rank() == 0 ? 1 : x.shape[axis];
  plan.kernel = [=](const Operands& at) {
    std::vector<double> values = Read<double>(at(x).Permuted(axis_last));
    for (size_t i = 0; i < values.size(); i += length) {
      SoftmaxRow(&values[i], length, is_logarithmic);
    }
    Write(values, at(y).Permuted(axis_last));
  };
}

// Leaves each row divided by its root mean square, and returns the reciprocals of those.
std::vector<float> DivideByRms(std::vector<float>& values, size_t length, double epsilon) {
  std::vector<float> reciprocals;
  for (size_t first = 0; first < values.size(); first += length) {
    double squares = 0;
    for (size_t i = first; i < first + length; ++i) squares += values[i] * values[i];
    reciprocals.push_back(1 / std::sqrt(static_cast<float>(squares / length + epsilon)));
    for (size_t i = first; i < first + length; ++i) values[i] *= reciprocals.back();
  }
  return reciprocals;
}

// `addend` and `sum_out` count only if it `adds`.
void PlanRmsNorm(Plan& plan, bool adds, const aclTensor* input, const aclTensor* addend,
                 const aclTensor* gamma, double epsilon, const aclTensor* out,
                 const aclTensor* rstd_out, const aclTensor* sum_out) {
  const Tensor x = plan.Input(input, "x", kFloats | kHalves, {1, 8});
  const Tensor scale = plan.Input(gamma, "gamma", Only(x.type), {1, x.rank()});
  Require(scale.shape == Shape(x.shape.end() - scale.rank(), x.shape.end()),
          "gamma's shape is not the end of the input's");
  Require(epsilon >= 0, "epsilon is negative");
  const Tensor y = plan.OutputLike(out, x, x.shape);
  Shape reduced(x.shape.begin(), x.shape.end() - scale.rank());
  reduced.resize(x.shape.size(), 1);
  const Tensor rstd = plan.Output(rstd_out, "rstdOut", Only(ACL_FLOAT), reduced);
  const Tensor other = adds ? plan.InputShaped(addend, "x2", Only(x.type), x.shape) : Tensor();
  const Tensor sum = adds ? plan.Output(sum_out, "xOut", Only(x.type), x.shape) : Tensor();
  RequireA2AndNd(plan);
  plan.kernel = [=](const Operands& at) {
    std::vector<float> values = Read<float>(at(x));
    if (adds) {
      const std::vector<float> terms = Read<float>(at(other));
      for (size_t i = 0; i < values.size(); ++i) values[i] += terms[i];
      RoundTo(x.type, values);
      Write(values, at(sum));
    }
    const std::vector<float> scales = Read<float>(at(scale));
    Write(DivideByRms(values, scales.size(), epsilon), at(rstd));
    RoundTo(x.type, values);
    for (size_t i = 0; i < values.size(); ++i) values[i] *= scales[i % scales.size()];
    Write(values, at(y));
  };
}

}  // namespace

DEFINE_OPERATOR(RmsNorm, PlanRmsNorm(plan, false, x, nullptr, gamma, epsilon, y, rstd, nullptr),
                (x, gamma, epsilon, y, rstd), const aclTensor* x, const aclTensor* gamma,
                double epsilon, const aclTensor* y, const aclTensor* rstd)
DEFINE_OPERATOR(AddRmsNorm, PlanRmsNorm(plan, true, x1, x2, gamma, epsilon, y, rstd, sum),
                (x1, x2, gamma, epsilon, y, rstd, sum), const aclTensor* x1, const aclTensor* x2,
                const aclTensor* gamma, double epsilon, const aclTensor* y, const aclTensor* rstd,
                const aclTensor* sum)
DEFINE_OPERATOR(Softmax, PlanSoftmax(plan, self, dim, out, false), (self, dim, out),
                const aclTensor* self, int64_t dim, aclTensor* out)
DEFINE_OPERATOR(LogSoftmax, PlanSoftmax(plan, self, dim, out, true), (self, dim, out),
                const aclTensor* self, int64_t dim, aclTensor* out)

extern "C" aclnnStatus aclnnBatchNormGetWorkspaceSize(
    const aclTensor* input, const aclTensor* weight, const aclTensor* bias, aclTensor* running_mean,
    aclTensor* running_var, bool training, double momentum, double epsilon, aclTensor* output,
    aclTensor* save_mean, aclTensor* save_invstd, uint64_t* size, aclOpExecutor** executor) {
  const Arguments arguments{input,    weight,  bias,   running_mean, running_var, training,
                            momentum, epsilon, output, save_mean,    save_invstd};
  return Prepare(__func__, arguments, size, executor, [&](Plan& plan) {
    Require(!plan.chip.IsIn(k310B), "this chip is not supported");
    Require(!training, "training is not emulated");
    const Tensor x = plan.Input(input, "input", kFloats, {2, 8});
    if (x.rank() >= 3 && x.rank() <= 5) RequireNotNd(x);
    const int64_t channels = x.shape[1];
    const OptionalTensor scale = OptionalInput(plan, weight, "weight", kFloats, {channels});
    const OptionalTensor shift = OptionalInput(plan, bias, "bias", kFloats, {channels});
    const OptionalTensor mean =
        OptionalInput(plan, running_mean, "runningMean", kFloats, {channels});
    const OptionalTensor variance =
        OptionalInput(plan, running_var, "runningVar", kFloats, {channels});
    const Tensor y = plan.OutputLike(output, x, x.shape);
    const Tensor saved_mean = plan.Output(save_mean, "saveMean", kFloats, {channels});
    const Tensor saved_invstd = plan.Output(save_invstd, "saveInvstd", kFloats, {channels});
    plan.kernel = [=](const Operands& at) {
      const std::vector<float> scales = ReadOr(at, scale, channels, 1);
      const std::vector<float> shifts = ReadOr(at, shift, channels, 0);
      const std::vector<float> means = ReadOr(at, mean, channels, 0);
      const std::vector<float> variances = ReadOr(at, variance, channels, 1);
      std::vector<float> values = Read<float>(at(x));
      const int64_t area = Product(x.shape, 2);
      for (int64_t plane = 0; plane < x.shape[0] * channels; ++plane) {
        const int64_t c = plane % channels;
        const auto factor = static_cast<float>(scales[c] / std::sqrt(variances[c] + epsilon));
        for (int64_t i = plane * area; i < (plane + 1) * area; ++i) {
          values[i] = (values[i] - means[c]) * factor + shifts[c];
        }
      }
      Write(values, at(y));
      // Their contents are defined only in training.
      const std::vector<float> undefined(channels, NAN);
      Write(undefined, at(saved_mean));
      Write(undefined, at(saved_invstd));
    };
  });
}
DEFINE_LAUNCH(BatchNorm)

extern "C" aclnnStatus aclnnLayerNormGetWorkspaceSize(
    const aclTensor* input, const aclIntArray* normalized_shape, const aclTensor* weight,
    const aclTensor* bias, double epsilon, aclTensor* out, aclTensor* mean_out, aclTensor* rstd_out,
    uint64_t* size, aclOpExecutor** executor) {
  const Arguments arguments{input, normalized_shape, weight,  bias, epsilon,
                            out,   mean_out,         rstd_out};
  return Prepare(__func__, arguments, size, executor, [&](Plan& plan) {
    const Tensor x = plan.Input(input, "input", kFloats, {1, 8});
    const Shape inner = plan.Integers(normalized_shape, "normalizedShape");
    Require(!inner.empty() && inner.size() <= x.shape.size() &&
                inner == Shape(x.shape.end() - inner.size(), x.shape.end()),
            "normalizedShape is not the end of the input's shape");
    const Types types = Only(x.type) | Only(ACL_FLOAT);
    const OptionalTensor scale = OptionalInput(plan, weight, "weight", types, inner);
    const OptionalTensor shift =
        OptionalInput(plan, bias, "bias", scale ? Only(scale->type) : types, inner);
    const Tensor y = plan.OutputLike(out, x, x.shape);
    Shape reduced(x.shape.begin(), x.shape.end() - inner.size());
    reduced.resize(x.shape.size(), 1);
    const Tensor mean = plan.Output(mean_out, "meanOut", Only(x.type), reduced);
    const Tensor rstd = plan.Output(rstd_out, "rstdOut", Only(x.type), reduced);
    const int64_t length = Product(inner);
    plan.kernel = [=](const Operands& at) {
      const std::vector<float> scales = ReadOr(at, scale, length, 1);
      const std::vector<float> shifts = ReadOr(at, shift, length, 0);
      std::vector<float> values = Read<float>(at(x));
      std::vector<double> means(mean.size());
      std::vector<double> rstds(rstd.size());
      for (size_t row = 0; row < means.size(); ++row) {
        float* first = &values[row * length];
        std::tie(means[row], rstds[row]) = Standardize(first, length, epsilon);
        for (int64_t i = 0; i < length; ++i) first[i] = first[i] * scales[i] + shifts[i];
      }
      Write(values, at(y));
      Write(means, at(mean));
      Write(rstds, at(rstd));
    };
  });
}
DEFINE_LAUNCH(LayerNorm)

}  // namespace cann_emulator
