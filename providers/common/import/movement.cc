// Operators that rearrange, join or repeat elements.

#include "import/registry.h"

namespace epforge {
namespace {

void ImportTranspose(Builder& b) {
  b.SetOutput(b.Emit(b.kind(), {b.Input(0)}, Axes{b.node().Ints("perm")}));
}

void ImportConcat(Builder& b) {
  std::vector<ValueId> parts{b.Input(0)};
  for (size_t i = 1; i < b.node().inputs.size(); ++i) parts.push_back(b.Input(i));
  b.SetOutput(b.Emit(b.kind(), parts, Axis{b.node().Int("axis", 1)}));
}

void ImportGather(Builder& b) {
  b.SetOutput(b.Emit(b.kind(), {b.Input(0), b.Input(1)}, Axis{b.node().Int("axis", 0)}));
}

void ImportExpand(Builder& b) { b.SetOutput(b.Emit(b.kind(), {b.Input(0)}, {}, {b.Parameter(1)})); }

void ImportConstantOfShape(Builder& b) {
  const NodeAttribute* given = b.node().Find("value");
  if (given && !given->tensor) Refuse(Cause::kType, "its value is not a supported scalar");
  const ValueId value = given ? b.Scalar(given->tensor->type(), given->tensor->Get(0))
                              : b.Scalar(DataType::kFloat, 0);
  b.SetOutput(b.Emit(b.kind(), {value}, {}, {b.Parameter(0)}));
}

void ImportTile(Builder& b) {
  b.SetOutput(b.Emit(OpKind::kTile, {b.Input(0)}, {}, {b.Parameter(1)}));
}

constexpr Importer kImporters[] = {
    {"Concat", OpKind::kConcat, ImportConcat},
    {"ConstantOfShape", OpKind::kExpand, ImportConstantOfShape},
    {"Expand", OpKind::kExpand, ImportExpand},
    {"Gather", OpKind::kGather, ImportGather},
    {"Tile", OpKind::kExpand, ImportTile, OpKind::kTile},
    {"Transpose", OpKind::kTranspose, ImportTranspose},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
