// Normalisations and Softmax.

#include "kernels/registry.h"

namespace epforge::cann {
namespace {

// Inference ignores it.
constexpr double kMomentum = 0.1;

// `x` and `out` are [batch, channels, 1, area]. It computes in float32, as CANN's operator does.
void NormalizeInParts(Launcher& l, const Tensor& x, const Tensor& out) {
  const Shape column{x.shape[1], 1, 1};
  const auto parameter = [&](size_t index) {
    return Packed(l, l.In(index), DataType::kFloat).As(column);
  };
  const Tensor factors = l.Floats(column);
  const Tensor epsilon = l.Constant(l.op.As<Normalization>().epsilon);
  l.Call(ACLNN(Add), parameter(4), epsilon, Real(1), factors);
  l.Call(ACLNN(Sqrt), factors, factors);
  l.Call(ACLNN(Div), parameter(1), factors, factors);
  const Tensor work = out.type == DataType::kFloat ? out : l.Floats(out.shape);
  l.Call(ACLNN(Sub), Packed(l, x, DataType::kFloat), parameter(3), Real(1), work);
  l.Call(ACLNN(Mul), work, factors, work);
  l.Call(ACLNN(Add), work, parameter(2), Real(1), work);
  if (work.type != out.type) Copy(l, work, out);
}

void LaunchBatchNorm(Launcher& l) {
  const Tensor input = l.In(0);
  const Shape channels = l.In(1).shape;
  const int64_t batch = input.shape[0];
  const Shape shape{batch, channels[0], 1, ElementCount(input.shape) / batch / channels[0]};
  if (!l.chip.limits().has_batch_norm) {
    return NormalizeInParts(l, input.As(shape), l.Out().As(shape));
  }
  const double epsilon = l.op.As<Normalization>().epsilon;
  l.Call(ACLNN(BatchNorm), input.As(shape), l.In(1), l.In(2), l.In(3), l.In(4), /*training=*/false,
         kMomentum, epsilon, l.Out().As(shape), l.Temporary(input.type, channels),
         l.Temporary(input.type, channels));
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
     LaunchBatchNorm},
    {OpKind::kLayerNorm, kFloats, {"LayerNorm"}, LaunchLayerNorm},
    {OpKind::kLogSoftmax, kReals, {"LogSoftmax"}, LaunchLogSoftmax},
    {OpKind::kRmsNorm, kDecoderTypes, {"RmsNorm", "AddRmsNorm"}, LaunchRmsNorm, CheckRmsNorm},
    {OpKind::kSoftmax, kReals, {"Softmax"}, LaunchSoftmax},
};

}  // namespace
}  // namespace epforge::cann
