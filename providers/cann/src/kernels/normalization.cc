// Normalisations and Softmax.

#include <cmath>

#include "kernels/packing.h"
#include "kernels/registry.h"

namespace epforge::cann {
namespace {

// Inference ignores it.
constexpr double kMomentum = 0.1;

enum Input : size_t { kScale = 1, kBias, kMean, kVariance };

// A BatchNorm's constants as float32, which CANN would otherwise convert in every call.
struct PackedStatistics {
  // The inputs from the scale on.
  std::vector<Tensor> inputs;
  // The scales over the deviations.
  Tensor factors;
};

std::optional<Packing> PackingOfStatistics(const Graph& graph, const Op& op, const Chip& chip) {
  if (graph.TypeOf(op.output) == DataType::kFloat && chip.limits().has_batch_norm) return {};
  const float epsilon = op.As<Normalization>().epsilon;
  std::string form = "statistics ";
  form.append(reinterpret_cast<const char*>(&epsilon), sizeof epsilon);
  for (size_t i = kScale; i <= kVariance; ++i) {
    const ValueId id = op.inputs[i];
    const auto* content = static_cast<const char*>(graph.ContentOf(id));
    if (!content || graph.CountOf(id) != graph.CountOf(op.inputs[kScale])) return {};
    form.append(content, graph.BytesOf(id));
  }
  if (graph.CountOf(op.inputs[kScale]) == 0) return {};
  return Packing{0, form};
}

int64_t PackStatistics(const Graph& graph, const Op& op, Chip& chip, const Kernels::Keep& keep) {
  const int64_t channels = graph.CountOf(op.inputs[kScale]);
  const auto read = [&](size_t index) {
    const ValueId id = op.inputs[index];
    const HostTensor given(graph.TypeOf(id), {channels}, graph.ContentOf(id));
    std::vector<float> values;
    for (int64_t i = 0; i < channels; ++i) values.push_back(given.Get(i));
    return values;
  };
  std::vector<Tensor> inputs;
  for (size_t i = kScale; i <= kVariance; ++i)
    inputs.push_back(KeepFloats(keep, read(i), {channels}));
  std::vector<float> factors = read(kScale);
  const std::vector<float> variances = read(kVariance);
  for (int64_t i = 0; i < channels; ++i) {
    factors[i] /= std::sqrt(variances[i] + op.As<Normalization>().epsilon);
  }
  return Remember(chip, PackedStatistics{inputs, KeepFloats(keep, factors, {channels})});
}

constexpr Packer kStatisticsPacker{PackingOfStatistics, PackStatistics};

Tensor Statistic(const Launcher& l, Input input) {
  const auto* packed = PackedAs<PackedStatistics>(l);
  return packed ? packed->inputs[input - kScale] : l.In(input);
}

Tensor FloatStatistic(Launcher& l, Input input) {
  return Packed(l, Statistic(l, input), DataType::kFloat);
}

Tensor Factors(Launcher& l) {
  if (const auto* packed = PackedAs<PackedStatistics>(l)) return packed->factors;
  const Tensor factors = l.Floats(l.In(kScale).shape);
  const Tensor epsilon = l.Constant(l.op.As<Normalization>().epsilon);
  l.Call(ACLNN(Add), FloatStatistic(l, kVariance), epsilon, Real(1), factors);
  l.Call(ACLNN(Sqrt), factors, factors);
  l.Call(ACLNN(Div), FloatStatistic(l, kScale), factors, factors);
  return factors;
}

// `x` and `out` are [batch, channels, 1, area]. It computes in float32, as CANN's operator does.
void NormalizeInParts(Launcher& l, const Tensor& x, const Tensor& out) {
  const Shape column{x.shape[1], 1, 1};
  const Tensor work = out.type == DataType::kFloat ? out : l.Floats(out.shape);
  l.Call(ACLNN(Sub), Packed(l, x, DataType::kFloat), FloatStatistic(l, kMean).As(column), Real(1),
         work);
  l.Call(ACLNN(Mul), work, Factors(l).As(column), work);
  l.Call(ACLNN(Add), work, FloatStatistic(l, kBias).As(column), Real(1), work);
  if (work.type != out.type) Copy(l, work, out);
}

void LaunchBatchNorm(Launcher& l) {
  const Tensor input = l.In(0);
  const Shape channels = l.In(kScale).shape;
  const int64_t batch = input.shape[0];
  const Shape shape{batch, channels[0], 1, ElementCount(input.shape) / batch / channels[0]};
  if (!l.chip.limits().has_batch_norm) {
    return NormalizeInParts(l, input.As(shape), l.Out().As(shape));
  }
  const double epsilon = l.op.As<Normalization>().epsilon;
  const Tensor scale = Statistic(l, kScale);
  l.Call(ACLNN(BatchNorm), input.As(shape), scale, Statistic(l, kBias), Statistic(l, kMean),
         Statistic(l, kVariance), /*training=*/false, kMomentum, epsilon, l.Out().As(shape),
         l.Temporary(scale.type, channels), l.Temporary(scale.type, channels));
}

void LaunchLayerNorm(Launcher& l) {
  const Normalization& form = l.op.As<Normalization>();
  const Tensor input = l.In(0);
  const int64_t rows = ElementCount(input.shape, 0, form.axis);
  const Shape shape{rows, ElementCount(input.shape) / rows};
  const auto affine = [&](size_t index) {
    const std::optional<Tensor> operand = l.OptionalIn(index);
    return operand ? std::optional(operand->Flat()) : std::nullopt;
  };
  l.Call(ACLNN(LayerNorm), input.As(shape), Shape{shape[1]}, affine(1), affine(2),
         double{form.epsilon}, l.Out().As(shape), l.Temporary(input.type, {rows, 1}),
         l.Temporary(input.type, {rows, 1}));
}

void LaunchRmsNorm(Launcher& l) {
  const int64_t width = l.In(0).shape.back();
  const Shape shape{ElementCount(l.In(0).shape) / width, width};
  const Tensor scale = l.In(1).Flat();
  const double epsilon = l.op.As<Normalization>().epsilon;
  const Tensor reciprocals = l.Floats({shape[0], 1});
  if (const std::optional<Tensor> addend = l.OptionalIn(2)) {
    return l.Call(ACLNN(AddRmsNorm), l.In(0).As(shape), addend->As(shape), scale, epsilon,
                  l.Out().As(shape), reciprocals, l.Out(1).As(shape));
  }
  l.Call(ACLNN(RmsNorm), l.In(0).As(shape), scale, epsilon, l.Out().As(shape), reciprocals);
}

// A 310P has the operator too, but is documented to take no infinity or NaN in it.
void CheckRmsNorm(const Graph&, const Op& op, const Chip& chip) {
  RequireFusedKernels(chip);
  if (!(op.As<Normalization>().epsilon >= 0)) Refuse(Cause::kAttribute, "its epsilon is negative");
}

template <class Prepare>
void AlongAxis(Launcher& l, const TypedOperator<Prepare>& function) {
  Shape shape = AroundAxis(l.In(0).shape, l.op.As<Axis>().axis);
  if (shape[2] == 1) shape.pop_back();
  l.Call(function, l.In(0).As(shape), int64_t{1}, l.Out().As(shape));
}

void LaunchSoftmax(Launcher& l) { AlongAxis(l, ACLNN(Softmax)); }

void LaunchLogSoftmax(Launcher& l) { AlongAxis(l, ACLNN(LogSoftmax)); }

const KernelRegistration kRegistration{
    {OpKind::kBatchNorm,
     kFloats,
     {"BatchNorm", "Add", "Div", "Mul", "Sqrt", "Sub"},
     LaunchBatchNorm,
     nullptr,
     &kStatisticsPacker},
    {OpKind::kLayerNorm, kFloats, {"LayerNorm"}, LaunchLayerNorm},
    {OpKind::kLogSoftmax, kReals, {"LogSoftmax"}, LaunchLogSoftmax},
    {OpKind::kRmsNorm, kDecoderTypes, {"RmsNorm", "AddRmsNorm"}, LaunchRmsNorm, CheckRmsNorm},
    {OpKind::kSoftmax, kReals, {"Softmax"}, LaunchSoftmax},
};

}  // namespace
}  // namespace epforge::cann
