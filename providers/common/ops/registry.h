// How a family's file defines its kinds.
#pragma once

#include "ops/emitter.h"
#include "reduced/kept.h"

namespace epforge {

inline constexpr size_t kAnyNumber = SIZE_MAX;

// Builds a definition. For a kind that a reduced build leaves out, it keeps no function.
class Kind {
 public:
  constexpr Kind(OpKind kind, Definition::Infer* infer, uint32_t traits = kNoTraits) : made_{kind} {
    made_.traits = traits;
    made_.infer = IfKept(kind, infer);
  }

  constexpr Kind Inputs(size_t least, size_t most) const {
    return With(&Definition::least_inputs, least).With(&Definition::most_inputs, most);
  }
  constexpr Kind Inputs(size_t count) const { return Inputs(count, count); }
  constexpr Kind FurtherOutputs(Definition::InferFurther* infer) const {
    return Keeping(&Definition::infer_further, infer);
  }
  constexpr Kind Evaluated(Definition::Evaluate* evaluate) const {
    return Keeping(&Definition::evaluate, evaluate);
  }
  constexpr Kind Counted(Definition::Evaluate* count) const {
    return Keeping(&Definition::count, count);
  }
  constexpr Kind ByFormula(Definition::Formula* formula) const {
    return Keeping(&Definition::formula, formula);
  }
  constexpr Kind Simplified(Definition::Simplify* simplify) const {
    return Keeping(&Definition::simplify, simplify);
  }
  constexpr Kind Reordered(Layout layout, Definition::Reorder* reorder = nullptr) const {
    return With(&Definition::layout, layout).Keeping(&Definition::reorder, reorder);
  }
  constexpr Kind Decomposed(Definition::Decompose* decompose) const {
    return Keeping(&Definition::decompose, decompose);
  }
  constexpr Kind Outlined(Definition::Decompose* outline) const {
    return Keeping(&Definition::outline, outline);
  }

  // For a kind that has a row in reduced/parts.h.
  constexpr Kind InParts(Definition::Decompose* decompose) const {
    return Decomposed(decompose).Outlined(OutlineParts);
  }

  constexpr const Definition& definition() const { return made_; }

 private:
  template <class T>
  constexpr Kind With(T Definition::* field, T value) const {
    Kind changed = *this;
    changed.made_.*field = value;
    return changed;
  }
  template <class Function>
  constexpr Kind Keeping(Function* Definition::* field, Function* function) const {
    return With(field, IfKept(made_.kind, function));
  }

  Definition made_;
};

constexpr Kind Composite(OpKind kind, Definition::Decompose* decompose,
                         uint32_t traits = kNoTraits) {
  return Kind(kind, nullptr, kComposite | traits).InParts(decompose);
}

// Each family's file holds one of these. Its array is constexpr, so that a reduced build drops the
// functions that it does not keep.
struct KindRegistration {
  template <size_t kCount>
  explicit KindRegistration(const Kind (&kinds)[kCount]) {
    for (const Kind& kind : kinds) Add(kind.definition());
  }
  static void Add(const Definition& definition);
};

// Rules that several families share.
bool ReorderAxis(const Graph& graph, Op& op, const Shape& order);
bool ReorderAxes(const Graph& graph, Op& op, const Shape& order);
void BecomeView(Op& op);
void BecomeFill(Emitter& e, Op& op, Number value);
bool HasEmptyOperand(const Graph& graph, const Op& op);
// For a kind that moves nothing if its output has as many elements as its input.
void ViewIfSameCount(Emitter& e, Op& op);
// For a kind that `View::Of` describes.
void EvaluateThroughView(const Graph& graph, const Op& op, size_t output, HostTensor& result);

}  // namespace epforge
