// Matrix products.

#include "kernels/contraction.h"
#include "kernels/registry.h"

namespace epforge::cann {
namespace {

constexpr size_t kMaxBatchAxes = 4;

Shape BatchOf(const Shape& matrices) { return Shape(matrices.begin(), matrices.end() - 2); }

Shape WithBatch(Shape batch, const Shape& matrices) {
  batch.insert(batch.end(), matrices.end() - 2, matrices.end());
  return batch;
}

// Joins the batch axes that broadcast alike.
void JoinBatchAxes(Tensor& left, Tensor& right) {
  const Shape batch = Broadcast(BatchOf(left.shape), BatchOf(right.shape));
  std::vector<View> views{View::Broadcasting(BatchOf(left.shape), batch),
                          View::Broadcasting(BatchOf(right.shape), batch)};
  Coalesce(views);
  left.shape = WithBatch(views[0].SourceShape(), left.shape);
  right.shape = WithBatch(views[1].SourceShape(), right.shape);
}

void Multiply(Launcher& l, Tensor left, Tensor right, const Tensor& result) {
  left.shape = WithRank(left.shape, 2);
  if (right.shape.size() == 1) right.shape.push_back(1);
  if (right.shape.size() == 2) {
    // With one matrix on the right, the whole batch is a single product.
    left.shape = {ElementCount(left.shape) / left.shape.back(), left.shape.back()};
  } else {
    JoinBatchAxes(left, right);
  }
  const Shape batch = Broadcast(BatchOf(left.shape), BatchOf(right.shape));
  Shape shape = WithBatch(batch, left.shape);
  shape.back() = right.shape.back();
  const Tensor out = result.As(shape);
  if (l.chip.FeedingFor(out.type) == Feeding::kAsTheyAre && batch.size() <= kMaxBatchAxes) {
    return l.Call(ACLNN(Matmul), left, right, out, l.chip.MathFor(out.type));
  }
  const auto repeated = [&](const Tensor& matrices) {
    return matrices.Through(View::Broadcasting(matrices.shape, WithBatch(batch, matrices.shape)));
  };
  Contract(l, {repeated(left), repeated(right), out, batch.size()});
}

void LaunchMatMul(Launcher& l) { Multiply(l, l.In(0), l.In(1), l.Out()); }

// CANN's own operator rounds a float16 product before it does anything but add a bias, and takes
// a factor below 1e-7 for 0.
bool AddmmIsRight(const GemmForm& form, const Tensor& addend, const Tensor& out) {
  const bool is_bias = WithRank(addend.shape, 2) == Shape{1, out.shape[1]};
  return form.alpha == 1 && form.beta == 1 && (is_bias || out.type == DataType::kFloat);
}

void LaunchGemm(Launcher& l) {
  const GemmForm& form = l.op.As<GemmForm>();
  const Tensor left = form.transpose_a ? l.In(0).Turned() : l.In(0);
  const Tensor right = form.transpose_b ? l.In(1).Turned() : l.In(1);
  const Tensor out = l.Out();
  std::optional<Tensor> addend = form.beta == 0 ? std::nullopt : l.OptionalIn(2);
  if (l.chip.FeedingFor(out.type) == Feeding::kAsTheyAre) {
    const CubeMath math = l.chip.MathFor(out.type);
    if (!addend && form.alpha == 1) return l.Call(ACLNN(Matmul), left, right, out, math);
    if (addend && AddmmIsRight(form, *addend, out)) {
      return l.Call(ACLNN(Addmm), addend->As(WithRank(addend->shape, 1)), left, right, Real(1),
                    Real(1), out, math);
    }
  }
  Contraction product{left, right, out};
  product.alpha = form.alpha;
  product.beta = form.beta;
  if (addend) product.addend = addend->Through(View::Broadcasting(addend->shape, out.shape));
  Contract(l, product);
}

const KernelRegistration kRegistration{
    {OpKind::kGemm, {kFloats, DataType::kBfloat16}, ContractionNeeds({"Addmm"}), LaunchGemm},
    {OpKind::kMatMul, {kFloats, DataType::kBfloat16}, ContractionNeeds({}), LaunchMatMul},
};

}  // namespace
}  // namespace epforge::cann
