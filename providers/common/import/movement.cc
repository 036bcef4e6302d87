// Operators that rearrange, join or repeat elements.

#include "import/extents.h"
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

// Where DepthToSpace and SpaceToDepth cut an image into squares, or put it together from them.
struct Blocks {
  explicit Blocks(Builder& b) : side(b.node().Int("blocksize", 0)) {
    const std::string mode = b.node().String("mode", "DCR");
    if (mode != "DCR" && mode != "CRD") Refuse(Cause::kInvalid, "the mode ", mode, " is unknown");
    if (side < 1 || side > INT32_MAX) Refuse(Cause::kInvalid, "blocksize ", side, " is not valid");
    channel_first = mode == "CRD";
    batch = Extent(b, b.Input(0), 0);
    channels = Extent(b, b.Input(0), 1);
    height = Extent(b, b.Input(0), 2);
    // With further axes this is a longer list, and the Transpose then fails.
    width = b.ShapeOf(b.Input(0), {3, INT64_MAX});
  }

  int64_t side;
  // Whether the channel varies more slowly than the place in the square.
  bool channel_first;
  ValueId batch, channels, height, width;
};

// Views the input as `cut`, permutes those axes, and views the result as `joined`.
void Regroup(Builder& b, Builder::Values cut, Shape order, Builder::Values joined) {
  const auto view = [&](ValueId value, Builder::Values extents) {
    return b.Reshape(value, List(b, std::move(extents)));
  };
  const ValueId pieces = view(b.Input(0), std::move(cut));
  b.SetOutput(view(b.Emit(b.kind(), {pieces}, Axes{std::move(order)}), std::move(joined)));
}

void ImportDepthToSpace(Builder& b) {
  const Blocks x(b);
  const ValueId side = b.Ints({x.side});
  const ValueId channels = b.WithScalar(OpKind::kDiv, x.channels, x.side * x.side);
  const Builder::Values joined{x.batch, channels, b.WithScalar(OpKind::kMul, x.height, x.side),
                               b.WithScalar(OpKind::kMul, x.width, x.side)};
  if (x.channel_first) {
    Regroup(b, {x.batch, channels, side, side, x.height, x.width}, {0, 1, 4, 2, 5, 3}, joined);
  } else {
    Regroup(b, {x.batch, side, side, channels, x.height, x.width}, {0, 3, 4, 1, 5, 2}, joined);
  }
}

void ImportSpaceToDepth(Builder& b) {
  const Blocks x(b);
  const ValueId side = b.Ints({x.side});
  const ValueId height = b.WithScalar(OpKind::kDiv, x.height, x.side);
  const ValueId width = b.WithScalar(OpKind::kDiv, x.width, x.side);
  Regroup(b, {x.batch, x.channels, height, side, width, side},
          x.channel_first ? Shape{0, 1, 3, 5, 2, 4} : Shape{0, 3, 5, 1, 2, 4},
          {x.batch, b.WithScalar(OpKind::kMul, x.channels, x.side * x.side), height, width});
}

constexpr Importer kImporters[] = {
    {"Concat", OpKind::kConcat, ImportConcat},
    {"ConstantOfShape", OpKind::kExpand, ImportConstantOfShape},
    {"DepthToSpace",
     OpKind::kTranspose,
     ImportDepthToSpace,
     {OpKind::kConcat, OpKind::kDiv, OpKind::kMul}},
    {"Expand", OpKind::kExpand, ImportExpand},
    {"Gather", OpKind::kGather, ImportGather},
    {"SpaceToDepth",
     OpKind::kTranspose,
     ImportSpaceToDepth,
     {OpKind::kConcat, OpKind::kDiv, OpKind::kMul}},
    {"Tile", OpKind::kExpand, ImportTile, OpKind::kTile},
    {"Transpose", OpKind::kTranspose, ImportTranspose},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
