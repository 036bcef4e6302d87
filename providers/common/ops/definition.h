// All that the core knows about a kind of operation. Each family's file defines its kinds.
#pragma once

#include "graph/error.h"
#include "graph/graph.h"

namespace epforge {

class Emitter;

// What passes may assume about a kind.
enum Trait : uint32_t {
  kNoTraits = 0,
  // Each element of the output follows from one of each input, after broadcasting.
  kElementwise = 1 << 0,
  // The output is boolean.
  kCompares = 1 << 1,
  // The output is the first input's memory under another shape, so there is no kernel.
  kAliases = 1 << 2,
  // Each element of the output is one of the inputs', so their quantisation can stay.
  kSelects = 1 << 3,
  // The second input is a weight, and any third a bias.
  kHasWeights = 1 << 4,
  // The second input has indices along the first's `Axis`, which a run must check.
  kHasIndices = 1 << 5,
  // The first input is a condition, so the second decides the type.
  kHasCondition = 1 << 6,
  // It is always evaluated while planning.
  kPlanned = 1 << 7,
  // It reads its input's shape, and none of its elements.
  kMeasures = 1 << 8,
  // It has no evaluation of its own, but all its parts have.
  kEvaluatesInParts = 1 << 9,
  // It has no kernel and no inference. A plan replaces it with its parts, which give the shape.
  kComposite = 1 << 10,
  // The last input has the spans of ops/cache.h, and the large inputs are caches.
  kHasSpans = 1 << 11,
  // The host computes its inputs from the integers that a run is given, however many those are.
  kCounts = 1 << 12,
  // Of constants it is evaluated at load, although its result is larger than they are.
  kUnpacks = 1 << 13,
  // Its inputs are always constants that are at hand, so it needs no kernel.
  kFolded = 1 << 14,
};

// Which of an operation's inputs can have their axes in another order, along with its output.
enum class Layout {
  kFixed,
  kFirstInput,
  kAllInputs,
  // All inputs, after they are broadcast to the output's rank.
  kBroadcast,
  // The first input. Kernels are faster with its channels last.
  kImage,
};

struct Definition {
  // Checks the inputs' shapes and the parameters, completes the attributes, and gives the first
  // output's shape. It may turn the operation into a view.
  using Infer = Shape(const Graph&, Op&);
  // The shape of a further output, after `Infer`.
  using InferFurther = Shape(const Graph&, const Op&, size_t output);
  // Fills `result`, which has that output's type and shape.
  using Evaluate = void(const Graph&, const Op&, size_t output, HostTensor& result);
  // One element of an elementwise operation.
  using Formula = Number(const Number* operands);
  // Spares kernels a corner case, such as an empty operand. What it emits runs before `op`.
  using Simplify = void(Emitter&, Op& op);
  // Adapts the attributes to tensors whose axis `i` is the original's `order[i]`. False if it
  // cannot, and then `op` is unchanged.
  using Reorder = bool(const Graph&, Op& op, const Shape& order);
  // Emits simpler operations.
  using Decompose = void(Emitter&, const Op&);

  OpKind kind;
  size_t least_inputs = 1;
  size_t most_inputs = 1;
  uint32_t traits = kNoTraits;
  Layout layout = Layout::kFixed;
  Infer* infer = nullptr;
  InferFurther* infer_further = nullptr;
  Evaluate* evaluate = nullptr;
  // In the place of that, for a kind that the host computes only on integers.
  Evaluate* count = nullptr;
  Formula* formula = nullptr;
  Simplify* simplify = nullptr;
  Reorder* reorder = nullptr;
  // For a backend without a kernel. It assigns all the outputs. Without an outline it needs no
  // shapes, and runs when the partition is loaded.
  Decompose* decompose = nullptr;
  // For a kind whose parts depend on its shapes, and so are made for each plan. It needs no shapes,
  // and emits an operation of each kind that `decompose` or `simplify` may, for the backend to
  // accept or refuse. Views go without saying.
  Decompose* outline = nullptr;

  constexpr bool Is(Trait trait) const { return (traits & trait) != 0; }
};

const Definition& Define(OpKind kind);
inline bool Is(const Op& op, Trait trait) { return Define(op.kind).Is(trait); }

// The type of the input that chooses the kernel.
DataType OperandType(const Graph& graph, const Op& op);

// Gives the outputs their shapes. The inputs have theirs, and the host knows the parameters.
void InferShapes(Graph& graph, Op& op);

// Whether the host can compute it while planning.
bool CanEvaluate(const Op& op);
// Whether it can do so for integers, such as a mask and the lengths in it, whatever their number.
bool CanCount(const Graph& graph, const Op& op);
// Gives the outputs their contents. They have their shapes, and the host knows the inputs.
void Evaluate(Graph& graph, const Op& op);

// Fails for an operation with the wrong number of inputs, or, once it is planned, with shapes that
// contradict its traits.
void VerifyOperations(const Graph& graph, bool planned);

}  // namespace epforge
