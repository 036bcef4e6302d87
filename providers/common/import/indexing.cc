// Operators that work with indices.

#include "import/extents.h"
#include "import/registry.h"

namespace epforge {
namespace {

ValueId Indices(Builder& b) { return b.Cast(b.Input(1), DataType::kInt64); }

void ImportGatherElements(Builder& b) {
  const Axis axis{b.node().Int("axis", 0)};
  b.SetOutput(b.Emit(OpKind::kGatherElements, {b.Input(0), Indices(b)}, axis));
}

void ImportGatherND(Builder& b) {
  const Axis batch{b.node().Int("batch_dims", 0)};
  b.SetOutput(b.Emit(OpKind::kGatherND, {b.Input(0), Indices(b)}, batch));
}

Merge ReadMerge(const Node& node) {
  const std::string name = node.String("reduction", "none");
  if (name == "add") return Merge::kAdd;
  if (name == "mul") return Merge::kMul;
  if (name == "max") return Merge::kMax;
  if (name == "min") return Merge::kMin;
  if (name != "none") Refuse(Cause::kAttribute, "the reduction ", name, " is not implemented");
  return Merge::kReplace;
}

template <OpKind kKind>
void ImportScatter(Builder& b) {
  const Merging form{ReadMerge(b.node()), b.node().Int("axis", 0)};
  const bool computes = form.merge != Merge::kReplace;
  if (computes && !TypeSet{kAllFloats, kIndices}.Has(b.InputType(0))) {
    Refuse(Cause::kType, "a reduction is not supported for ", Name(b.InputType(0)));
  }
  const auto operand = [&](size_t i) { return computes ? b.Widened(b.Input(i)) : b.Input(i); };
  b.SetRounded(b.Emit(kKind, {operand(0), Indices(b), operand(2)}, form));
}

void ImportTopK(Builder& b) {
  const Ranking form{b.node().Int("largest", 1) != 0, b.node().Int("axis", -1)};
  const ValueId indices = b.SetOutput(
      b.EmitAs(DataType::kInt64, OpKind::kTopK, {b.Input(0)}, form, {b.Parameter(1, "k")}), 1);
  if (!b.node().HasOutput(0)) return;
  b.SetOutput(b.Emit(OpKind::kGatherElements, {b.Input(0), indices}, Axis{form.axis}));
}

void ImportOneHot(Builder& b) {
  const Builder::Values inputs{Item(b, b.Input(2), 0), Item(b, b.Input(2), 1),
                               b.Cast(b.Input(0), DataType::kInt64)};
  b.SetOutput(b.Emit(OpKind::kOneHot, inputs, Axis{b.node().Int("axis", -1)}, {b.Parameter(1)}));
}

// For each element of the input's matrices, how far it lies above their diagonal.
ValueId Diagonals(Builder& b) {
  const ValueId rows = Unsqueezed(b, Counting(b, Extent(b, b.Input(0), -2)), {1});
  return b.Sub(Counting(b, Extent(b, b.Input(0), -1)), rows);
}

void ImportTrilu(Builder& b) {
  const ValueId k =
      b.node().HasInput(1) ? b.Reshape(b.Input(1), b.Ints({})) : b.Scalar(DataType::kInt64, 0);
  Builder::Values sides{Diagonals(b), k};
  if (!b.node().Int("upper", 1)) std::swap(sides[0], sides[1]);
  const ValueId stays = b.Emit(OpKind::kGreaterOrEqual, sides);
  b.SetOutput(b.Where(stays, b.Input(0), b.Like(b.Input(0), 0)));
}

void ImportEyeLike(Builder& b) {
  b.SetRounded(b.WithScalar(OpKind::kEqual, Diagonals(b), b.node().Int("k", 0)));
}

constexpr Importer kImporters[] = {
    {"EyeLike", OpKind::kCast, ImportEyeLike, {OpKind::kRange, OpKind::kSub, OpKind::kEqual}},
    {"GatherElements", OpKind::kGather, ImportGatherElements, OpKind::kGatherElements},
    {"GatherND", OpKind::kGather, ImportGatherND, OpKind::kGatherND},
    {"OneHot", OpKind::kWhere, ImportOneHot, {OpKind::kOneHot, OpKind::kSlice}},
    {"ScatterElements", OpKind::kScatter, ImportScatter<OpKind::kScatterElements>,
     OpKind::kScatterElements},
    {"ScatterND", OpKind::kScatter, ImportScatter<OpKind::kScatterND>, OpKind::kScatterND},
    {"TopK", OpKind::kArgSort, ImportTopK, {OpKind::kTopK, OpKind::kGatherElements}},
    {"Trilu", OpKind::kWhere, ImportTrilu, {OpKind::kRange, OpKind::kSub, OpKind::kGreaterOrEqual}},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
