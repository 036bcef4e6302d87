// Resize, Upsample and GridSample.

#include <cmath>

#include "import/registry.h"

namespace epforge {
namespace {

// Exporters pass an empty tensor for the input that they do not mean.
ValueId UnlessEmpty(const Graph& graph, ValueId id) {
  return id == kNoValue || graph.values[id].shape == Shape{0} ? kNoValue : id;
}

bool HasWholeScales(const Graph& graph, ValueId scales) {
  const auto& host = graph.values[scales].host;
  for (int64_t i = 0; host && i < host->count(); ++i) {
    if (host->Get(i) != std::floor(host->Get(i))) return false;
  }
  return host != nullptr;
}

Interpolation ReadInterpolation(const Builder& b, const char* otherwise) {
  const std::string mode = b.node().String("mode", otherwise);
  if (mode == "nearest") return Interpolation::kNearest;
  if (!kAllFloats.Has(b.InputType(0))) {
    Refuse(Cause::kType, mode, " needs float, float16 or bfloat16");
  }
  if (mode == "linear" || mode == "bilinear") return Interpolation::kLinear;
  if (mode == "cubic" || mode == "bicubic") return Interpolation::kCubic;
  Refuse(Cause::kAttribute, "the mode ", mode, " is not implemented");
}

void CheckModes(const Node& node) {
  if (node.Int("antialias", 0)) Refuse(Cause::kAttribute, "antialias is not implemented");
  if (node.String("keep_aspect_ratio_policy", "stretch") != "stretch") {
    Refuse(Cause::kAttribute, "keep_aspect_ratio_policy is not implemented");
  }
}

void ImportResize(Builder& b) {
  const Node& node = b.node();
  Resampling form{ReadInterpolation(b, "nearest"), "asymmetric"};
  CheckModes(node);
  ValueId scales = kNoValue;
  ValueId sizes = kNoValue;
  if (node.op_type == "Upsample" || node.version < 11) {
    scales = b.Parameter(1, "scales");
  } else {
    scales = UnlessEmpty(b.graph(), b.Parameter(2));
    sizes = UnlessEmpty(b.graph(), b.Parameter(3));
    form.axes = node.Ints("axes");
    form.coordinates = node.String("coordinate_transformation_mode", "half_pixel");
    form.rounding = node.String("nearest_mode", "round_prefer_floor");
    form.cubic_coefficient = node.Float("cubic_coeff_a", form.cubic_coefficient);
    form.excludes_outside = node.Int("exclude_outside", 0);
  }
  if ((scales == kNoValue) == (sizes == kNoValue)) {
    Refuse(Cause::kShape, "it is not known whether scales or sizes apply");
  }
  if (form.coordinates == "tf_crop_and_resize") {
    Refuse(Cause::kAttribute, "tf_crop_and_resize is not implemented");
  }
  if (form.coordinates == "align_corners" && scales != kNoValue &&
      !HasWholeScales(b.graph(), scales)) {
    Refuse(Cause::kAmbiguous,
           "ONNX and ORT disagree on align_corners, unless scales are constant whole numbers");
  }
  const bool selects = form.interpolation == Interpolation::kNearest;
  const ValueId x = selects ? b.Input(0) : b.Widened(b.Input(0));
  b.SetOutput(b.Cast(b.Emit(OpKind::kResize, {x}, form, {scales, sizes}), b.InputType(0)));
}

void ImportGridSample(Builder& b) {
  Sampling form{ReadInterpolation(b, "linear")};
  form.aligns_corners = b.node().Int("align_corners", 0);
  const std::string padding = b.node().String("padding_mode", "zeros");
  if (padding == "border") {
    form.border = BorderMode::kEdge;
  } else if (padding == "reflection") {
    form.border = BorderMode::kReflect;
  } else if (padding != "zeros") {
    Refuse(Cause::kInvalid, "padding_mode ", padding, " is unknown");
  }
  const Builder::Values inputs{b.Widened(b.Input(0)), b.Widened(b.Input(1))};
  for (ValueId id : inputs) {
    const DataType type = b.graph().TypeOf(id);
    if (type != DataType::kFloat) Refuse(Cause::kType, "it is not supported for ", Name(type));
  }
  b.SetRounded(b.Emit(OpKind::kGridSample, inputs, form));
}

constexpr Importer kImporters[] = {
    Importer("GridSample", OpKind::kFloor, ImportGridSample, OpKind::kGridSample).For(kAllFloats),
    {"Resize",
     OpKind::kGather,
     ImportResize,
     {OpKind::kResize, OpKind::kMul, OpKind::kAdd, OpKind::kCast}},
    {"Upsample",
     OpKind::kGather,
     ImportResize,
     {OpKind::kResize, OpKind::kMul, OpKind::kAdd, OpKind::kCast}},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
