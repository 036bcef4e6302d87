// Matrix products.

#include <utility>

#include "ops/registry.h"
#include "ops/shaped.h"

namespace epforge {
namespace {

Shape MatMulShape(const Shape& left, const Shape& right) {
  if (left.empty() || right.empty() ||
      left.back() != right[right.size() > 1 ? right.size() - 2 : 0]) {
    Fail("the shapes ", left, " and ", right, " cannot be multiplied");
  }
  const auto batch = [](const Shape& shape) {
    return Shape(shape.begin(), shape.size() > 2 ? shape.end() - 2 : shape.begin());
  };
  Shape output = Broadcast(batch(left), batch(right));
  if (left.size() > 1) output.push_back(left[left.size() - 2]);
  if (right.size() > 1) output.push_back(right.back());
  return output;
}

Shape InferMatMul(const Graph& graph, Op& op) {
  return MatMulShape(graph.ShapeOf(op.inputs[0]), graph.ShapeOf(op.inputs[1]));
}

Shape InferMatMulInteger(const Graph& graph, Op& op) {
  const Shape& left = graph.ShapeOf(op.inputs[0]);
  const Shape& right = graph.ShapeOf(op.inputs[1]);
  Shape output = MatMulShape(left, right);
  if (!IsPerIndex(graph, op.inputs[2], left.size() > 1 ? left[left.size() - 2] : 1) ||
      !IsPerIndex(graph, op.inputs[3], right.size() > 1 ? right.back() : 1)) {
    Fail("the zero points do not fit the shapes ", left, " and ", right);
  }
  return output;
}

Shape InferByteMatMul(const Graph& graph, Op& op) {
  Shape right = graph.ShapeOf(op.inputs[1]);
  std::swap(right.at(right.size() - 2), right.back());
  return MatMulShape(graph.ShapeOf(op.inputs[0]), right);
}

Shape InferGemm(const Graph& graph, Op& op) {
  const GemmForm& form = op.As<GemmForm>();
  const Shape& left = graph.ShapeOf(op.inputs[0]);
  const Shape& right = graph.ShapeOf(op.inputs[1]);
  if (left.size() != 2 || right.size() != 2 || left[!form.transpose_a] != right[form.transpose_b]) {
    Fail("the shapes ", left, " and ", right, " cannot be multiplied");
  }
  Shape output{left[form.transpose_a], right[!form.transpose_b]};
  if (op.inputs.size() > 2 && Broadcast(graph.ShapeOf(op.inputs[2]), output) != output) {
    Fail("the shape ", graph.ShapeOf(op.inputs[2]), " does not broadcast to ", output);
  }
  return output;
}

void SimplifyMatMul(Emitter& e, Op& op) {
  if (HasEmptyOperand(e.graph(), op)) BecomeFill(e, op, 0);
}

void SimplifyByteMatMul(Emitter& e, Op& op) {
  if (HasEmptyOperand(e.graph(), op)) return BecomeFill(e, op, 0);
  const Shape right = ExtentsOf(e, op.inputs[1]);
  if (ElementCount(right, 0, right.size() - 2) == 1) return;
  const Shape output = ExtentsOf(e, op.output);
  for (ValueId& id : op.inputs) {
    const Shape own = ExtentsOf(e, id);
    id = Expanded(e, id,
                  Joined(Between(output, 0, output.size() - 2), Between(own, own.size() - 2)));
  }
}

// Zeros take the place of empty factors, which leaves the third operand to the kernel.
void SimplifyGemm(Emitter& e, Op& op) {
  if (!HasEmptyOperand(e.graph(), op)) return;
  const DataType type = e.graph().TypeOf(op.output);
  const Shape output = e.graph().ShapeOf(op.output);
  op.inputs[0] = e.Constant(HostTensor(type, {output[0], 1}));
  op.inputs[1] = e.Constant(HostTensor(type, {1, output[1]}));
  op.As<GemmForm>().transpose_a = op.As<GemmForm>().transpose_b = false;
}

constexpr Kind kKinds[] = {
    Kind(OpKind::kByteMatMul, InferByteMatMul).Inputs(2).Simplified(SimplifyByteMatMul),
    Kind(OpKind::kGemm, InferGemm, kHasWeights).Inputs(2, 3).Simplified(SimplifyGemm),
    Kind(OpKind::kMatMul, InferMatMul, kHasWeights).Inputs(2, 3).Simplified(SimplifyMatMul),
    Kind(OpKind::kMatMulInteger, InferMatMulInteger).Inputs(4).Simplified(SimplifyMatMul),
};
const KindRegistration kRegistration(kKinds);

}  // namespace
}  // namespace epforge
