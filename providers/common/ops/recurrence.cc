// One direction of a recurrent layer. Without a kernel, a plan spells out every step.

#include "ops/registry.h"
#include "ops/shaped.h"

namespace epforge {
namespace {

enum { kShares, kWeights, kState, kExtra, kPeepholes };

Shape InferRecurrence(const Graph& graph, Op& op) {
  const Recurrent& form = op.As<Recurrent>();
  const Shape& shares = graph.ShapeOf(op.inputs[kShares]);
  if (shares.size() != 3) Fail("its input has ", shares.size(), " axes, and not 3");
  const int64_t width = shares[2] / form.GateCount();
  const auto expect = [&](ValueId id, const char* name, const Shape& shape) {
    if (graph.ShapeOf(id) == shape) return;
    Fail("its ", name, " would need the shape ", shape, ", not ", graph.ShapeOf(id));
  };
  expect(op.inputs[kWeights], "recurrent weights", {width, shares[2]});
  expect(op.inputs[kState], "initial state", {shares[1], width});
  if (form.cell == Cell::kLstm) expect(op.inputs[kExtra], "initial cell", {shares[1], width});
  if (form.cell == Cell::kLinearGru) expect(op.inputs[kExtra], "last bias", {width});
  if (form.has_peepholes) expect(op.inputs[kPeepholes], "peepholes", {3 * width});
  if (form.has_lengths) expect(op.inputs.back(), "lengths", {shares[1]});
  return {shares[0], shares[1], width};
}

Shape InferLastState(const Graph& graph, const Op& op, size_t) {
  return graph.ShapeOf(op.inputs[kState]);
}

struct State {
  ValueId hidden;
  ValueId cell;
};

class Stepper {
 public:
  Stepper(Emitter& e, const Op& op)
      : e_(e), op_(op), form_(op.As<Recurrent>()), width_(ExtentsOf(e, op.inputs[kState])[1]) {
    for (int64_t i = 0; i < 3 && form_.has_peepholes; ++i) {
      peepholes_[i] = Sliced(e, op.inputs[kPeepholes], 0, i * width_, width_);
    }
    if (form_.cell != Cell::kGru) return;
    gate_weights_ = Gates(op.inputs[kWeights], 0, 2);
    candidate_weights_ = Gates(op.inputs[kWeights], 2);
  }

  State Next(ValueId share, State state) {
    if (form_.cell == Cell::kLstm) return NextOfLstm(share, state);
    if (form_.cell != Cell::kPlain) return {NextOfGru(share, state.hidden), kNoValue};
    return {Gated(form_.f, e_.Add(Times(state.hidden, op_.inputs[kWeights]), share)), kNoValue};
  }

 private:
  ValueId Times(ValueId a, ValueId b) { return e_.Emit(OpKind::kMatMul, {a, b}); }

  ValueId Gates(ValueId all, int64_t first, int64_t count = 1) {
    return Sliced(e_, all, 1, first * width_, count * width_);
  }

  ValueId Activated(Gate gate, ValueId x) {
    constexpr OpKind kKindOf[] = {OpKind::kSigmoid, OpKind::kTanh, OpKind::kRelu};
    return e_.Emit(kKindOf[static_cast<size_t>(gate)], {x});
  }

  ValueId Gated(Gate gate, ValueId x) {
    if (form_.clip > 0) x = e_.Emit(OpKind::kClip, {x}, Bounds{-form_.clip, form_.clip});
    return Activated(gate, x);
  }

  // The gates are input, output, forget and candidate.
  State NextOfLstm(ValueId share, State state) {
    const ValueId sums = e_.Add(Times(state.hidden, op_.inputs[kWeights]), share);
    const ValueId opened = form_.has_peepholes ? kNoValue : Gated(form_.f, Gates(sums, 0, 3));
    const auto gate = [&](int64_t index, ValueId cell) {
      if (!form_.has_peepholes) return Gates(opened, index);
      const ValueId seen = e_.Mul(peepholes_[index], cell);
      return Gated(form_.f, e_.Add(Gates(sums, index), seen));
    };
    const ValueId candidate = Gated(form_.g, Gates(sums, 3));
    const ValueId added = e_.Mul(gate(0, state.cell), candidate);
    const ValueId cell = e_.Add(e_.Mul(gate(2, state.cell), state.cell), added);
    const ValueId shown = Activated(form_.h, cell);
    return {e_.Mul(gate(1, cell), shown), cell};
  }

  // The gates are update, reset and candidate.
  ValueId NextOfGru(ValueId share, ValueId hidden) {
    const bool is_linear = form_.cell == Cell::kLinearGru;
    const ValueId product = Times(hidden, is_linear ? op_.inputs[kWeights] : gate_weights_);
    const ValueId given = Gates(share, 0, 2);
    const ValueId opened = Gated(form_.f, e_.Add(Gates(product, 0, 2), given));
    const ValueId update = Gates(opened, 0);
    const ValueId reset = Gates(opened, 1);
    const ValueId recalled = is_linear
                                 ? e_.Mul(reset, e_.Add(Gates(product, 2), op_.inputs[kExtra]))
                                 : Times(e_.Mul(reset, hidden), candidate_weights_);
    const ValueId candidate = Gated(form_.g, e_.Add(Gates(share, 2), recalled));
    const ValueId added = e_.Mul(e_.Sub(e_.Like(update, 1), update), candidate);
    return e_.Add(e_.Mul(update, hidden), added);
  }

  Emitter& e_;
  const Op& op_;
  const Recurrent form_;
  const int64_t width_;
  ValueId peepholes_[3] = {};
  ValueId gate_weights_ = kNoValue;
  ValueId candidate_weights_ = kNoValue;
};

// Each sequence's length as a column. The run fails for one that is negative or too long.
ValueId CheckedLengths(Emitter& e, ValueId lengths, int64_t steps) {
  const ValueId negative = e.Emit(OpKind::kGreater, {e.Like(lengths, 0), lengths});
  const ValueId indices = e.Where(negative, e.Like(lengths, steps + 1), lengths);
  return Viewed(e, CheckedOffsets(e, indices, steps + 1, 1), {e.graph().CountOf(lengths), 1});
}

void DecomposeRecurrence(Emitter& e, const Op& op) {
  const Recurrent form = op.As<Recurrent>();
  const Shape shape = ExtentsOf(e, op.output);
  const int64_t steps = shape[0];
  const ValueId zero = e.Like(op.output, 0);
  const ValueId lengths = form.has_lengths ? CheckedLengths(e, op.inputs.back(), steps) : kNoValue;
  // `next` for the sequences that have this step, and `otherwise` for those that have ended.
  const auto within = [&](int64_t step, State next, State otherwise) {
    if (!form.has_lengths) return next;
    const ValueId has_step = e.Emit(OpKind::kGreater, {lengths, e.Like(lengths, step)});
    next.hidden = e.Where(has_step, next.hidden, otherwise.hidden);
    if (next.cell != kNoValue) next.cell = e.Where(has_step, next.cell, otherwise.cell);
    return next;
  };

  Stepper stepper(e, op);
  const ValueId shares =
      Viewed(e, op.inputs[kShares], {steps * shape[1], shape[2] * form.GateCount()});
  State state{op.inputs[kState], form.cell == Cell::kLstm ? op.inputs[kExtra] : kNoValue};
  Emitter::Values outputs(steps);
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t step = form.reverse ? steps - 1 - i : i;
    const State next = stepper.Next(Sliced(e, shares, 0, step * shape[1], shape[1]), state);
    outputs[step] = within(step, {next.hidden, kNoValue}, {zero, zero}).hidden;
    state = within(step, next, state);
  }
  // ORT leaves zeros for a sequence without steps, whatever its initial state.
  const ValueId zeros = Expanded(e, zero, {shape[1], shape[2]});
  state = steps == 0 ? State{zeros, zeros} : within(0, state, {zero, zero});
  const ValueId all =
      steps == 0 ? Expanded(e, zero, shape) : e.Emit(OpKind::kConcat, std::move(outputs), Axis{0});
  const ValueId results[] = {all, state.hidden, state.cell};
  // Each gets a view of its own, since two of them may be one value.
  for (size_t i = 0; i < op.OutputCount(); ++i) {
    const Shape result = ExtentsOf(e, op.Output(i));
    e.Assign(e.EmitShaped(result, OpKind::kReshape, {results[i]}), op.Output(i));
  }
}

constexpr Kind kKinds[] = {
    Kind(OpKind::kRecurrence, InferRecurrence)
        .Inputs(3, 6)
        .FurtherOutputs(InferLastState)
        .InParts(DecomposeRecurrence),
};
const KindRegistration kRegistration(kKinds);

}  // namespace
}  // namespace epforge
