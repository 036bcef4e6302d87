// Operators that read or change shapes, and move no data.

#include "import/registry.h"

namespace epforge {
namespace {

void ImportIdentity(Builder& b) { b.SetOutput(b.Input(0)); }

void ImportDropout(Builder& b) {
  if (b.node().HasInput(2) && b.graph().ScalarOf(b.Input(2)) != 0) {
    Refuse(Cause::kAttribute, "it may be in training mode");
  }
  const ValueId x = b.Input(0);
  b.SetOutput(x);
  // Older opsets do not say what the mask holds during inference.
  if (b.node().HasOutput(1) && b.node().version >= 12) {
    b.SetOutput(b.Emit(OpKind::kExpand, {b.Scalar(DataType::kBool, 1)}, {}, {b.ShapeOf(x)}), 1);
  }
}

void SetView(Builder& b, Reshaping form, ValueId parameter) {
  b.SetOutput(b.Emit(OpKind::kReshape, {b.Input(0)}, form, {parameter}));
}

void ImportReshape(Builder& b) {
  const bool zero_is_zero = b.node().Int("allowzero", 0);
  SetView(b, {zero_is_zero ? ViewRule::kTargetWithZeros : ViewRule::kTarget}, b.Parameter(1));
}

void ImportFlatten(Builder& b) {
  SetView(b, {ViewRule::kFlatten, b.node().Int("axis", 1)}, kNoValue);
}

void ImportSqueeze(Builder& b) { SetView(b, {ViewRule::kSqueeze}, b.Parameter(1, "axes")); }

void ImportUnsqueeze(Builder& b) { SetView(b, {ViewRule::kUnsqueeze}, b.Parameter(1, "axes")); }

void ImportShape(Builder& b) {
  b.SetOutput(b.ShapeOf(b.Input(0), {b.node().Int("start", 0), b.node().Int("end", INT64_MAX)}));
}

void ImportSize(Builder& b) { b.SetOutput(b.EmitAs(DataType::kInt64, b.kind(), {b.Input(0)})); }

void ImportRange(Builder& b) {
  if (kNarrowFloats.Has(b.InputType(0))) {
    Refuse(Cause::kType, Name(b.InputType(0)), " ranges are not supported");
  }
  b.SetOutput(b.Emit(b.kind(), {b.Input(0), b.Input(2)}, {},
                     {b.Parameter(0), b.Parameter(1), b.Parameter(2)}));
}

constexpr Importer kImporters[] = {
    {"Dropout", OpKind::kReshape, ImportDropout},
    {"Flatten", OpKind::kReshape, ImportFlatten},
    {"Identity", OpKind::kReshape, ImportIdentity},
    {"Range", OpKind::kRange, ImportRange},
    {"Reshape", OpKind::kReshape, ImportReshape},
    {"Shape", OpKind::kShape, ImportShape},
    {"Size", OpKind::kSize, ImportSize},
    {"Squeeze", OpKind::kReshape, ImportSqueeze},
    {"Unsqueeze", OpKind::kReshape, ImportUnsqueeze},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
