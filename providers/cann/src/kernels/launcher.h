// A kernel describes its aclnn calls once for its shapes, and each run then launches those.
#pragma once

#include "chip.h"
#include "kernels/call.h"
#include "ops/cache.h"

namespace epforge::cann {

// Kernels work in whole blocks, so CANN asks for 32 bytes behind each tensor in a shared
// allocation. It asks for half the alignment that a caller's tensor must have, except in copies.
inline constexpr MemoryRules kMemoryRules{512, 32, 64};

struct Program {
  std::vector<std::unique_ptr<const AnyCall>> calls;
  size_t temporary_bytes = 0;
  // Set where CANN may turn down a product or a convolution that the chip's description allows.
  // Once this has run, the kernel describes other calls.
  std::function<void()> on_rejection;

  // Whether `on_rejection` is the answer to a refusal of this call.
  bool HasOtherWayFor(const AnyCall& call) const;
};

// What the calls of an operation on a cache depend on, beside its shapes.
struct Occasion {
  std::vector<Span> spans;
  // Whether the first input is the output.
  bool is_in_place = false;
  // The calls may then depend on no more of the spans than the bucket of the longest.
  bool is_for_capture = false;

  bool operator==(const Occasion& other) const;
};

class Launcher {
 public:
  // The temporaries that are made in its lifetime give their memory to later ones. The stream runs
  // in order, so it is done with them by then.
  class Scope {
   public:
    explicit Scope(Launcher& launcher) : launcher_(launcher), outer_(launcher.used_bytes_) {}
    Scope(const Scope&) = delete;
    ~Scope() { launcher_.used_bytes_ = outer_; }

   private:
    Launcher& launcher_;
    const size_t outer_;
  };

  Launcher(const Operation& described, Chip& session_chip, const Occasion& present)
      : operation(described),
        graph(described.graph),
        op(described.op()),
        chip(session_chip),
        occasion(present) {}

  Tensor In(size_t index) const { return Of(op.inputs[index]); }
  std::optional<Tensor> OptionalIn(size_t index) const;
  Tensor Out(size_t index = 0) const { return Of(op.Output(index)); }
  Tensor Temporary(DataType type, Shape shape);
  Tensor Floats(Shape shape) { return Temporary(DataType::kFloat, std::move(shape)); }
  // A tensor of one element.
  Tensor Constant(Number value, DataType type = DataType::kFloat);

  // The operands are those of the operator's GetWorkspaceSize function.
  template <class Prepare, class... Operands>
  void Call(const TypedOperator<Prepare>& function, const Operands&... operands) {
    Add(new TypedCall<Prepare, Operands...>(function, operands...));
  }

  const Operation& operation;
  const Graph& graph;
  const Op& op;
  Chip& chip;
  const Occasion& occasion;
  Program program;

 private:
  Tensor Of(ValueId id) const { return {{id}, graph.TypeOf(id), graph.ShapeOf(id)}; }
  // Takes ownership.
  void Add(const AnyCall* call);

  size_t used_bytes_ = 0;
};

}  // namespace epforge::cann
