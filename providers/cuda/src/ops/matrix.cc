// Matrix products.

#include "ops/matrix.h"

#include <utility>

namespace epforge::cuda {
namespace {

// Gives cuBLASLt as much of the epilogue as it takes, and does the rest afterwards.
void MultiplyAndFinish(Launcher& l, Product product, Finishing rest) {
  if (l.candidate.way == Way::kCublasAdding) {
    if (!rest.bias) throw Unsuitable();
    FillWithBias(l, rest);
    product.addend = product.y.data;
    product.beta = 1;
  } else {
    product.bias = rest.bias;
  }
  rest.bias = {};
  if (rest.residual && !product.addend) {
    product.addend = std::exchange(rest.residual, {});
    product.beta = 1;
  }
  if (l.candidate.way == Way::kCublasRelu) {
    if (rest.residual) throw Unsuitable();
    product.relu = true;
    rest.DropBounds();
  }
  MultiplyWithCublas(l, product);
  RunFinish(l, rest);
}

Shape BatchOf(const Tensor& matrices) { return {matrices.shape.begin(), matrices.shape.end() - 2}; }

// cuBLASLt steps through a batch by one stride, so any other broadcast is spelled out in a copy.
Matrices InBatch(Launcher& l, Tensor operand, const Shape& batch) {
  const int64_t rows = operand.shape.end()[-2];
  const int64_t columns = operand.shape.back();
  const int64_t count = ElementCount(BatchOf(operand));
  if (count != 1 && count != ElementCount(batch)) {
    Shape whole = batch;
    whole.insert(whole.end(), {rows, columns});
    operand = Materialized(l, operand, View::Broadcasting(operand.shape, whole));
  }
  return {operand.data, rows, columns, count == 1 ? 0 : rows * columns};
}

void LaunchMatMul(Launcher& l) {
  Tensor a = l.In(0);
  Tensor b = l.In(1);
  if (a.shape.size() == 1) a.shape = {1, a.shape[0]};
  if (b.shape.size() == 1) b.shape = {b.shape[0], 1};
  if (ElementCount(BatchOf(b)) == 1) {
    // One weight serves all rows, which makes a single, larger product.
    a.shape = {a.Count() / a.shape.back(), a.shape.back()};
  }
  const Shape batch = Broadcast(BatchOf(a), BatchOf(b));
  const Matrices left = InBatch(l, a, batch);
  const Matrices right = InBatch(l, b, batch);
  const Matrices y{l.Out().data, left.rows, right.columns, left.rows * right.columns};
  RunProduct(l, {left, right, y, ElementCount(batch)}, l.In(2).data);
}

void LaunchGemm(Launcher& l) {
  const GemmForm& form = l.op.As<GemmForm>();
  const auto matrix = [](const Tensor& tensor, bool transposed) {
    return Matrices{tensor.data, tensor.shape[0], tensor.shape[1], 0, transposed};
  };
  const Tensor c = l.In(2);
  const Tensor y = l.Out();
  Product product{matrix(l.In(0), form.transpose_a), matrix(l.In(1), form.transpose_b),
                  matrix(y, false)};
  product.alpha = form.alpha;
  if (!c.data || form.beta == 0) return RunProduct(l, product, {});
  if (form.beta == 1 && WithRank(c.shape, 2) == Shape{1, y.shape[1]}) {
    return RunProduct(l, product, c.data);
  }
  const bool whole = c.Count() == y.Count();
  product.addend = whole ? c.data : Materialized(l, c, View::Broadcasting(c.shape, y.shape)).data;
  product.beta = form.beta;
  RunProduct(l, product, {});
}

// Each matrix has its own place in `tensor`.
Matrices EachOf(const Tensor& tensor) {
  const int64_t rows = tensor.shape.end()[-2];
  return {tensor.data, rows, tensor.shape.back(), rows * tensor.shape.back()};
}

void LaunchByteMatMul(Launcher& l) {
  Matrices right = EachOf(l.In(1));
  right.transposed = true;
  const int64_t batch = ElementCount(BatchOf(l.In(1)));
  const int64_t depth = right.columns;
  const int64_t columns = right.rows;
  const int64_t rows = l.In(0).Count() / depth / batch;
  const Product p{{l.In(0).data, rows, depth, rows * depth},
                  right,
                  {l.Out().data, rows, columns, rows * columns},
                  batch};
  // cuBLASLt's integer kernels read four bytes at a time.
  if (l.candidate.way == Way::kCublas) {
    if (depth % 4 != 0 || columns % 4 != 0) throw Unsuitable();
    return MultiplyWithCublas(l, p);
  }
  const MultiplyBytes multiply{l.Out().Count(), DivisorOf(rows), DivisorOf(columns), depth};
  l.RunThreads("MultiplyBytes", "I8", multiply.count, multiply,
               [=](MultiplyBytes& bound, const Addresses& at) {
                 bound.a = at(p.a.data);
                 bound.b = at(p.b.data);
                 bound.y = at(p.y.data);
               });
}

Candidates ListProducts(const Launcher& l) {
  const bool is_transposed = l.op.kind == OpKind::kGemm && l.op.As<GemmForm>().transpose_a;
  const double depth = is_transposed ? l.In(0).shape[0] : l.In(0).shape.back();
  Candidates candidates;
  AddCublas(candidates, Role::kUsual, EndsInRelu(l.op));
  candidates.insert(candidates.end(), {{Way::kCublasAdding}, DirectFor(depth * l.Out().Count())});
  return candidates;
}

const KernelRegistration kRegistration{
    {OpKind::kByteMatMul, DataType::kInt8, LaunchByteMatMul, nullptr, ListUntunedProducts},
    {OpKind::kGemm, kFloats, LaunchGemm, nullptr, ListProducts},
    {OpKind::kMatMul, kFloats, LaunchMatMul, nullptr, ListProducts},
};

}  // namespace

Candidates ListUntunedProducts(const Launcher&) {
  return {{Way::kCublas, Role::kFallback, 1}, {Way::kDirect, Role::kFallback}};
}

void RunProduct(Launcher& l, const Product& p, Place bias) {
  Finishing finish = FinishOf(l, bias);
  // The result need not be the operation's output, nor have an axis for the columns.
  finish.y = p.y.data;
  finish.arguments.count = p.batch * p.y.rows * p.y.columns;
  finish.arguments.channels = DivisorOf(p.y.columns);
  if (l.candidate.way != Way::kDirect) return MultiplyAndFinish(l, p, finish);
  const Multiply multiply{DivisorOf(p.y.rows), p.Depth(), p.a.Steps(), p.b.Steps(), p.alpha, p.beta,
                          p.is_in_float};
  l.RunThreads("Multiply", Suffix(l.Out().type), finish.arguments.count, multiply,
               [=](Multiply& bound, const Addresses& at) {
                 bound.a = at(p.a.data);
                 bound.b = at(p.b.data);
                 bound.addend = at(p.addend);
                 bound.finish = finish.Bound(at);
               });
}

}  // namespace epforge::cuda
