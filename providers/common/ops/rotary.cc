// Rotary position embedding.

#include "ops/registry.h"
#include "ops/shaped.h"

namespace epforge {
namespace {

Shape InferRotary(const Graph& graph, Op& op) {
  Rotating& form = op.As<Rotating>();
  Shape shape = graph.ShapeOf(op.inputs[0]);
  if (form.heads > 0) shape.at(2) = form.heads;
  const Shape& table = graph.ShapeOf(op.inputs[1]);
  const Shape rows = Between(shape, 0, 3);
  const bool fits = shape.size() == 4 && table.size() == 4 &&
                    table == graph.ShapeOf(op.inputs[2]) &&
                    (form.may_be_partial ? table[3] <= shape[3] : table[3] == shape[3]) &&
                    Broadcast(Between(table, 0, 3), rows) == rows;
  if (!fits) Fail("its cosines and sines, as ", table, ", do not fit heads of the shape ", shape);
  return shape;
}

void DecomposeRotary(Emitter& e, const Op& op) {
  const Rotating& form = op.As<Rotating>();
  const Shape shape = ExtentsOf(e, op.output);
  const int64_t width = ExtentsOf(e, op.inputs[1])[3];
  const ValueId heads = Sliced(e, op.inputs[0], 2, form.first_head, shape[2]);
  if (width == 0) return void(e.Assign(heads, op.output));
  const ValueId x = Sliced(e, heads, 3, 0, width);
  const int64_t run = form.interleaved ? 1 : width / 2;
  const ValueId pairs = Viewed(e, x, {e.graph().CountOf(x) / (2 * run), 2 * run});
  const ValueId negated = e.Emit(OpKind::kNeg, {Sliced(e, pairs, 1, run, run)});
  const ValueId turned = e.Emit(OpKind::kConcat, {negated, Sliced(e, pairs, 1, 0, run)}, Axis{1});
  const auto times = [&](ValueId rows, ValueId table) {
    const ValueId wide = e.Widened(rows);
    return e.Mul(wide, e.Widened(table));
  };
  const ValueId straight = times(x, op.inputs[1]);
  const ValueId sum = e.Add(straight, times(Viewed(e, turned, ExtentsOf(e, x)), op.inputs[2]));
  ValueId result = e.Cast(sum, e.graph().TypeOf(op.output));
  if (width < shape[3]) {
    result =
        e.Emit(OpKind::kConcat, {result, Sliced(e, heads, 3, width, shape[3] - width)}, Axis{3});
  }
  e.Assign(result, op.output);
}

constexpr Kind kKinds[] = {Kind(OpKind::kRotary, InferRotary).Inputs(3).InParts(DecomposeRotary)};
const KindRegistration kRegistration(kKinds);

}  // namespace
}  // namespace epforge
