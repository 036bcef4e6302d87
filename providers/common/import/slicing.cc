// Operators that cut tensors or extend their borders.

#include "import/registry.h"

namespace epforge {
namespace {

void ImportSlice(Builder& b) {
  const Builder::Values given{b.Parameter(1, "starts"), b.Parameter(2, "ends"),
                              b.Parameter(3, "axes"), b.Parameter(4)};
  ValueId result = b.Emit(OpKind::kSlice, {b.Input(0)}, {}, given);
  if (MayBeNegative(b.graph(), given.back())) result = b.Emit(OpKind::kFlip, {result}, {}, given);
  b.SetOutput(result);
}

void ImportSplit(Builder& b) {
  const Builder::Values parts =
      b.EmitSeveral(b.node().outputs.size(), OpKind::kSplit, {b.Input(0)},
                    Axis{b.node().Int("axis", 0)}, {b.Parameter(1, "split")});
  for (size_t i = 0; i < parts.size(); ++i) b.SetOutput(parts[i], i);
}

BorderMode ReadBorderMode(const Node& node) {
  const std::string mode = node.String("mode", "constant");
  if (mode == "edge") return BorderMode::kEdge;
  if (mode == "reflect") return BorderMode::kReflect;
  if (mode == "wrap") return BorderMode::kWrap;
  if (mode != "constant") Refuse(Cause::kInvalid, "the mode ", mode, " is unknown");
  return BorderMode::kConstant;
}

void ImportPad(Builder& b) {
  b.SetOutput(b.Emit(OpKind::kPadOrCrop, {b.Input(0)}, Bordering{ReadBorderMode(b.node())},
                     {b.Parameter(1, "pads"), b.Parameter(2, "value"), b.Parameter(3)}));
}

constexpr Importer kImporters[] = {
    {"Pad", OpKind::kPad, ImportPad, {OpKind::kPadOrCrop, OpKind::kSlice, OpKind::kGather}},
    {"Slice", OpKind::kSlice, ImportSlice, OpKind::kFlip},
    {"Split", OpKind::kSlice, ImportSplit, OpKind::kSplit},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
