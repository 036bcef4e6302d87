// Operations that read, write or find elements by their indices. Coordinates become positions in
// a flat tensor by way of a Gather from a table, which also checks them.

#include "ops/registry.h"
#include "ops/shaped.h"

namespace epforge {
namespace {

// Where in the flat data each index along `axis` points.
ValueId ElementPositions(Emitter& e, const Op& op, int64_t axis) {
  const Shape data = ExtentsOf(e, op.inputs[0]);
  const Shape picks = ExtentsOf(e, op.inputs[1]);
  const size_t along = NormalizeAxis(axis, data.size());
  for (size_t i = 0; i < data.size(); ++i) {
    if (picks.size() != data.size() || (i != along && picks[i] > data[i])) {
      Fail("indices of the shape ", picks, " do not fit the shape ", data);
    }
  }
  const Shape strides = ContiguousStrides(data);
  ValueId positions = CheckedOffsets(e, op.inputs[1], data[along], strides[along]);
  // The axes before and those after get a table each, so that neither has every index's entry.
  for (const bool before : {true, false}) {
    Shape part(picks.size(), 1);
    for (size_t i = 0; i < picks.size(); ++i) {
      if (i != along && (i < along) == before) part[i] = picks[i];
    }
    if (ElementCount(part) > 1) positions = e.Add(positions, Offsets(e, part, strides));
  }
  return positions;
}

ValueId Flat(Emitter& e, ValueId value) { return Viewed(e, value, {e.graph().CountOf(value)}); }

// The data as rows, which row each list of coordinates names, and the shape of those rows.
struct RowChoice {
  ValueId rows;
  ValueId positions;
  Shape shape;
};

RowChoice ChooseRows(Emitter& e, const Op& op, int64_t batch_axes) {
  const Shape data = ExtentsOf(e, op.inputs[0]);
  const Shape picks = ExtentsOf(e, op.inputs[1]);
  const size_t batch = batch_axes;
  if (batch >= picks.size() || batch + picks.back() > data.size() ||
      Between(picks, 0, batch) != Between(data, 0, batch)) {
    Fail("indices of the shape ", picks, " do not fit the shape ", data);
  }
  const Shape leading = Between(data, 0, batch + picks.back());
  const Shape row = Between(data, leading.size());
  const Shape lists = Between(picks, 0, picks.size() - 1);
  const Shape strides = ContiguousStrides(leading);

  Shape starts = Between(data, 0, batch);
  starts.resize(lists.size(), 1);
  Shape steps = strides;
  steps.resize(lists.size());
  ValueId positions = kNoValue;
  if (batch > 0 || picks.back() == 0) positions = Offsets(e, starts, steps);
  for (size_t axis = batch; axis < leading.size(); ++axis) {
    const ValueId coordinate = Sliced(e, op.inputs[1], lists.size(), axis - batch, 1);
    const ValueId offsets =
        CheckedOffsets(e, Viewed(e, coordinate, lists), data[axis], strides[axis]);
    positions = positions == kNoValue ? offsets : e.Add(positions, offsets);
  }
  const ValueId rows = Viewed(e, op.inputs[0], {ElementCount(leading), ElementCount(row)});
  return {rows, Expanded(e, positions, lists), Joined(lists, row)};
}

void DecomposeGatherElements(Emitter& e, const Op& op) {
  const ValueId positions = ElementPositions(e, op, op.As<Axis>().axis);
  e.Assign(Gathered(e, Flat(e, op.inputs[0]), 0, positions), op.output);
}

// Its axis is the number of batch axes.
void DecomposeGatherND(Emitter& e, const Op& op) {
  const RowChoice choice = ChooseRows(e, op, op.As<Axis>().axis);
  e.Assign(Viewed(e, Gathered(e, choice.rows, 0, choice.positions), choice.shape), op.output);
}

void ScatterRows(Emitter& e, const Op& op, const RowChoice& choice) {
  const Shape given = ExtentsOf(e, op.inputs[2]);
  if (given != choice.shape) Fail("the updates have the shape ", given, ", not ", choice.shape);
  const ValueId positions = Flat(e, choice.positions);
  const Shape updates{e.graph().CountOf(positions), ExtentsOf(e, choice.rows)[1]};
  const ValueId merged =
      e.Emit(OpKind::kScatter, {choice.rows, positions, Viewed(e, op.inputs[2], updates)},
             Merging{op.As<Merging>().merge});
  e.Assign(Viewed(e, merged, ExtentsOf(e, op.inputs[0])), op.output);
}

void DecomposeScatterElements(Emitter& e, const Op& op) {
  const ValueId rows = Viewed(e, op.inputs[0], {e.graph().CountOf(op.inputs[0]), 1});
  const ValueId positions = ElementPositions(e, op, op.As<Merging>().axis);
  ScatterRows(e, op, {rows, positions, ExtentsOf(e, op.inputs[1])});
}

void DecomposeScatterND(Emitter& e, const Op& op) { ScatterRows(e, op, ChooseRows(e, op, 0)); }

Shape InferScatter(const Graph& graph, Op& op) { return graph.ShapeOf(op.inputs[0]); }

void EvaluateScatter(const Graph& graph, const Op& op, size_t, HostTensor& result) {
  result = graph.HostOf(op.inputs[0]);
  const HostTensor& updates = graph.HostOf(op.inputs[2]);
  const Merge merge = op.As<Merging>().merge;
  const int64_t width = result.shape()[1];
  int64_t next = 0;
  for (int64_t row : graph.IntsOf(op.inputs[1])) {
    for (int64_t at = row * width; at < (row + 1) * width; ++at) {
      const Number old = result.Get(at);
      const Number update = updates.Get(next++);
      const bool stays = (merge == Merge::kMax && (old >= update || old != old)) ||
                         (merge == Merge::kMin && (old <= update || old != old));
      result.Set(at, merge == Merge::kAdd   ? old + update
                     : merge == Merge::kMul ? old * update
                     : stays                ? old
                                            : update);
    }
  }
}

void SimplifyScatter(Emitter& e, Op& op) {
  if (e.graph().CountOf(op.inputs[1]) == 0) BecomeView(op);
}

// Gives the indices. Its parameter is their number.
void DecomposeTopK(Emitter& e, const Op& op) {
  const Shape shape = ExtentsOf(e, op.inputs[0]);
  const Shape counts = e.graph().IntsOf(op.Parameter(0));
  const size_t axis = NormalizeAxis(op.As<Ranking>().axis, shape.size());
  if (counts.size() != 1 || counts[0] < 0 || counts[0] > shape[axis]) {
    Fail("k is ", counts, ", and the axis has ", shape[axis], " elements");
  }
  const int64_t outer = ElementCount(shape, 0, axis);
  const int64_t inner = ElementCount(shape, axis + 1, shape.size());
  const auto turned = [&](ValueId value, Shape view) {
    return Transposed(e, Viewed(e, value, std::move(view)), {0, 2, 1});
  };
  const ValueId rows =
      Viewed(e, turned(op.inputs[0], {outer, shape[axis], inner}), {outer * inner, shape[axis]});
  const ValueId order = e.EmitAs(DataType::kInt64, OpKind::kArgSort, {rows},
                                 Ranking{op.As<Ranking>().descending, 1, counts[0]});
  Shape output = shape;
  output[axis] = counts[0];
  e.Assign(Viewed(e, turned(order, {outer, inner, counts[0]}), output), op.output);
}

Shape InferArgSort(const Graph& graph, Op& op) {
  return {graph.ShapeOf(op.inputs[0]).at(0), op.As<Ranking>().count};
}

// The inputs are the value that is off, the one that is on, and the indices. Its parameter is the
// depth. An index that is out of range turns nothing on, as ONNX has it.
void DecomposeOneHot(Emitter& e, const Op& op) {
  const Number given = e.graph().HostOf(op.Parameter(0)).Get(0);
  if (!(given >= 1 && given <= kMaxExtent)) Fail("its depth is not from 1 to ", kMaxExtent);
  const int64_t depth = given;
  Shape shape = ExtentsOf(e, op.inputs[2]);
  const size_t axis = NormalizeAxis(op.As<Axis>().axis, shape.size() + 1);
  shape.insert(shape.begin() + axis, 1);
  const ValueId indices = Viewed(e, op.inputs[2], shape);
  Shape along(shape.size() - axis, 1);
  along[0] = depth;
  const auto equals = [&](int64_t first) {
    return e.Emit(OpKind::kEqual, {indices, Offsets(e, along, Shape(along.size(), 1), first)});
  };
  const ValueId is_on = e.Emit(OpKind::kOr, {equals(0), equals(-depth)});
  e.Assign(e.Where(is_on, op.inputs[1], op.inputs[0]), op.output);
}

constexpr Kind kKinds[] = {
    Kind(OpKind::kArgSort, InferArgSort),
    Kind(OpKind::kScatter, InferScatter)
        .Inputs(3)
        .Evaluated(EvaluateScatter)
        .Simplified(SimplifyScatter),
    Composite(OpKind::kGatherElements, DecomposeGatherElements).Inputs(2),
    Composite(OpKind::kGatherND, DecomposeGatherND, kEvaluatesInParts).Inputs(2),
    Composite(OpKind::kOneHot, DecomposeOneHot).Inputs(3),
    Composite(OpKind::kScatterElements, DecomposeScatterElements).Inputs(3),
    Composite(OpKind::kScatterND, DecomposeScatterND, kEvaluatesInParts).Inputs(3),
    Composite(OpKind::kTopK, DecomposeTopK),
};
const KindRegistration kRegistration(kKinds);

}  // namespace
}  // namespace epforge
