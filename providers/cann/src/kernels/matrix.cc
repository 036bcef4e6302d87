// Matrix products.

#include "kernels/contraction.h"
#include "kernels/registry.h"
#include "kernels/shortcuts.h"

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

// CANN's own operator rounds a float16 product before it does anything but add a bias, and takes
// a factor below 1e-7 for 0.
bool AddmmIsRight(const Launcher& l, const Contraction& product, const Tensor& addend) {
  const Shape& out = product.out.shape;
  const bool is_bias = WithRank(addend.shape, 2) == Shape{1, out[1]} &&
                       !MayCutDepth(l.chip, out[0], product.left.Layout().shape[1], out[1]);
  return product.alpha == 1 && product.beta == 1 &&
         (is_bias || product.out.type == DataType::kFloat);
}

// False if no single one of CANN's operators computes it.
bool TryAsTheyAre(Launcher& l, const Contraction& product, const std::optional<Tensor>& addend) {
  const Tensor& out = product.out;
  const CubeMath math = l.chip.MathFor(out.type);
  const auto multiply = [&] { l.Call(ACLNN(Matmul), product.left, product.right, out, math); };
  if (!addend) {
    if (product.alpha == 1) multiply();
    return product.alpha == 1;
  }
  const Tensor bias = addend->As(WithRank(addend->shape, 1));
  // A MatMul may round before its bias, as it did in the model.
  const bool is_gemm = l.op.kind == OpKind::kGemm;
  if (is_gemm && !AddmmIsRight(l, product, *addend)) return false;
  // A blocked matrix is the likelier to be refused.
  const auto earlier = l.program.on_rejection;
  if (is_gemm || (HasOperator("Addmm") && Takes(l, Shortcut::kBias))) {
    l.Call(ACLNN(Addmm), bias, product.left, product.right, Real(1), Real(1), out, math);
  } else {
    multiply();
    l.Call(ACLNN(Add), out, bias, Real(1), out);
  }
  if (earlier) l.program.on_rejection = earlier;
  return true;
}

// With `force_fp16`, one call adds a float32 bias to the float32 sums.
bool TryRoundedWithBias(Launcher& l, const Contraction& product, const Tensor& addend) {
  const Shape& out = product.out.shape;
  if (product.packed->roots || product.left.view || product.alpha != 1 || product.beta != 1 ||
      addend.shape != Shape{out[1]} || out[0] % kCubeSide != 0 || !HasOperator("Addmm") ||
      !Takes(l, Shortcut::kFloatBias)) {
    return false;
  }
  l.Call(ACLNN(Addmm), addend, Narrowed(l, product.left), product.packed->high, Real(1), Real(1),
         product.out, kAllowLower);
  return true;
}

// A product of two matrices. `addend` broadcasts to the result.
void MultiplyMatrices(Launcher& l, Contraction product, const std::optional<Tensor>& addend) {
  const DataType type = product.out.type;
  const PackedMatrix* packed = PackedAs<PackedMatrix>(l);
  if (packed && type == DataType::kFloat16) {
    product.right = BlockedOperand(l, *packed);
  } else {
    product.packed = packed;
  }
  if (product.packed && addend && TryRoundedWithBias(l, product, *addend)) return;
  if (!product.packed && l.chip.FeedingFor(type) == Feeding::kAsTheyAre &&
      TryAsTheyAre(l, product, addend)) {
    return;
  }
  if (addend) {
    product.addend = addend->Through(View::Broadcasting(addend->shape, product.out.shape));
  }
  Contract(l, product);
}

void LaunchMatMul(Launcher& l) {
  Tensor left = l.In(0);
  Tensor right = l.In(1);
  left.shape = WithRank(left.shape, 2);
  if (right.shape.size() == 1) right.shape.push_back(1);
  if (right.shape.size() == 2) {
    // With one matrix on the right, the whole batch is a single product.
    left.shape = {ElementCount(left.shape) / left.shape.back(), left.shape.back()};
    const Tensor out = l.Out().As({left.shape[0], right.shape[1]});
    return MultiplyMatrices(l, {left, right, out}, l.OptionalIn(2));
  }
  JoinBatchAxes(left, right);
  const Shape batch = Broadcast(BatchOf(left.shape), BatchOf(right.shape));
  Shape shape = WithBatch(batch, left.shape);
  shape.back() = right.shape.back();
  const Tensor out = l.Out().As(shape);
  if (l.chip.FeedingFor(out.type) == Feeding::kAsTheyAre && batch.size() <= kMaxBatchAxes) {
    return l.Call(ACLNN(Matmul), left, right, out, l.chip.MathFor(out.type));
  }
  const auto repeated = [&](const Tensor& matrices) {
    return matrices.Through(View::Broadcasting(matrices.shape, WithBatch(batch, matrices.shape)));
  };
  Contract(l, {repeated(left), repeated(right), out, batch.size()});
}

void LaunchGemm(Launcher& l) {
  const GemmForm& form = l.op.As<GemmForm>();
  Contraction product{form.transpose_a ? l.In(0).Turned() : l.In(0),
                      form.transpose_b ? l.In(1).Turned() : l.In(1), l.Out()};
  product.alpha = form.alpha;
  product.beta = form.beta;
  MultiplyMatrices(l, product, form.beta == 0 ? std::nullopt : l.OptionalIn(2));
}

ConstantMatrix WeightOf(const Graph& graph, const Op& op) {
  const ValueId weight = op.inputs[1];
  const Shape& shape = graph.ShapeOf(weight);
  const bool is_turned = op.kind == OpKind::kGemm && op.As<GemmForm>().transpose_b;
  return {graph.ContentOf(weight), graph.TypeOf(weight), shape[is_turned], shape[!is_turned],
          is_turned};
}

// Whether a Gemm is sure to be a single call, which is all that a blocked matrix can serve.
bool IsOneCall(const Graph& graph, const Op& op, int64_t columns) {
  const GemmForm& form = op.As<GemmForm>();
  if (form.alpha != 1 || form.beta != 1 || form.transpose_a) return false;
  if (op.inputs.size() == 2) return true;
  const std::optional<Shape>& addend = graph.values[op.inputs[2]].shape;
  return addend == Shape{columns} || addend == Shape{1, columns};
}

std::optional<Packing> PackingOfProduct(const Graph& graph, const Op& op, const Chip& chip) {
  if (!graph.ContentOf(op.inputs[1]) || graph.RankOf(op.inputs[1]) != 2) return {};
  const ConstantMatrix weight = WeightOf(graph, op);
  if (op.kind == OpKind::kGemm && weight.type == DataType::kFloat16 &&
      !IsOneCall(graph, op, weight.columns)) {
    return {};
  }
  return PackingOfMatrix(weight, chip);
}

int64_t PackProduct(const Graph& graph, const Op& op, Chip& chip, const Kernels::Keep& keep) {
  return PackMatrix(WeightOf(graph, op), chip, keep);
}

constexpr Packer kPacker{PackingOfProduct, PackProduct};

const KernelRegistration kRegistration{
    {OpKind::kGemm,
     {kFloats, DataType::kBfloat16},
     ContractionNeeds({"Addmm"}),
     LaunchGemm,
     nullptr,
     &kPacker},
    {OpKind::kMatMul,
     {kFloats, DataType::kBfloat16},
     ContractionNeeds({}),
     LaunchMatMul,
     nullptr,
     &kPacker},
};

}  // namespace
}  // namespace epforge::cann
