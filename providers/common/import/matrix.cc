// Matrix products.

#include <algorithm>
#include <cctype>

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

bool IsLetter(char c) { return std::isalpha(static_cast<unsigned char>(c)); }

// Its letters. It may also have one ellipsis.
std::string LettersOf(std::string term, const std::string& equation) {
  if (const size_t dots = term.find("..."); dots != term.npos) term.erase(dots, 3);
  if (!std::all_of(term.begin(), term.end(), IsLetter)) {
    Refuse(Cause::kInvalid, "the equation '", equation, "' is not valid");
  }
  return term;
}

void ImportEinsum(Builder& b) {
  std::string text = b.node().String("equation", "");
  text.erase(std::remove(text.begin(), text.end(), ' '), text.end());
  const size_t arrow = std::min(text.find("->"), text.size());
  std::string letters;
  size_t terms = 0;
  for (size_t start = 0, end; start <= arrow; start = end + 1, ++terms) {
    end = std::min(text.find(',', start), arrow);
    letters += LettersOf(text.substr(start, end - start), text);
  }
  const bool is_explicit = arrow < text.size();
  const std::string output = is_explicit ? LettersOf(text.substr(arrow + 2), text) : "";
  const auto count = [](const std::string& in, char c) {
    return std::count(in.begin(), in.end(), c);
  };
  const auto misfits = [&](char c) { return count(output, c) > 1 || count(letters, c) == 0; };
  if (terms != b.node().inputs.size() || std::any_of(output.begin(), output.end(), misfits)) {
    Refuse(Cause::kInvalid, "the equation '", text, "' does not fit its inputs");
  }
  const auto has = [&](int (*test)(int)) {
    return std::any_of(letters.begin(), letters.end(), test);
  };
  if (!is_explicit && has(std::isupper) && has(std::islower)) {
    Refuse(Cause::kAmbiguous, "ONNX does not say whether capitals come first in its output");
  }
  // One product rounds only once. Anything more must not round its partial results.
  const auto is_summed_alone = [&](char c) { return is_explicit && count(text, c) == 1; };
  const bool is_one_product =
      terms == 2 && std::none_of(letters.begin(), letters.end(), is_summed_alone);
  Builder::Values inputs;
  for (size_t i = 0; i < terms; ++i) {
    inputs.push_back(is_one_product ? b.Input(i) : b.Widened(b.Input(i)));
  }
  b.SetRounded(b.Emit(OpKind::kEinsum, inputs, Equation{text}));
}

constexpr Importer kImporters[] = {
    {"Einsum", OpKind::kMatMul, ImportEinsum, OpKind::kEinsum},
    {"Gemm", OpKind::kGemm, ImportGemm},
    {"MatMul", OpKind::kMatMul, ImportMatMul},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
