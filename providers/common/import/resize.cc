// Resize and Upsample.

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

void CheckModes(const Builder& b, const std::string& mode) {
  const Node& node = b.node();
  if (mode != "nearest" && mode != "linear") {
    Refuse(Cause::kAttribute, "the mode ", mode, " is not implemented");
  }
  if (mode == "linear" && !kFloats.Has(b.InputType(0))) {
    Refuse(Cause::kType, "linear needs float or float16");
  }
  if (node.Int("antialias", 0)) Refuse(Cause::kAttribute, "antialias is not implemented");
  if (node.String("keep_aspect_ratio_policy", "stretch") != "stretch") {
    Refuse(Cause::kAttribute, "keep_aspect_ratio_policy is not implemented");
  }
}

void ImportResize(Builder& b) {
  const Node& node = b.node();
  const std::string mode = node.String("mode", "nearest");
  CheckModes(b, mode);
  Resampling form{mode == "linear", "asymmetric"};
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
  const ValueId x = form.linear ? b.Widened(b.Input(0)) : b.Input(0);
  b.SetOutput(b.Cast(b.Emit(OpKind::kResize, {x}, form, {scales, sizes}), b.InputType(0)));
}

constexpr Importer kImporters[] = {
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
