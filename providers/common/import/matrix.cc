// Matrix products.

#include "import/registry.h"

namespace epforge {
namespace {

void ImportMatMul(Builder& b) { b.SetOutput(b.Emit(OpKind::kMatMul, {b.Input(0), b.Input(1)})); }

void ImportGemm(Builder& b) {
  const Node& node = b.node();
  GemmForm form{node.Int("transA", 0) != 0, node.Int("transB", 0) != 0};
  form.alpha = node.Float("alpha", 1);
  std::vector<ValueId> inputs{b.Input(0), b.Input(1)};
  const float beta = node.HasInput(2) ? node.Float("beta", 1) : 0;
  if (beta != 0) {
    form.beta = beta;
    inputs.push_back(b.Input(2));
  } else if (form.alpha != 1) {
    // A kernel need apply `alpha` only where it has a third operand.
    form.beta = 0;
    inputs.push_back(b.Scalar(b.InputType(0), 0));
  }
  b.SetOutput(b.Emit(OpKind::kGemm, inputs, form));
}

constexpr Importer kImporters[] = {
    {"Gemm", OpKind::kGemm, ImportGemm},
    {"MatMul", OpKind::kMatMul, ImportMatMul},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
