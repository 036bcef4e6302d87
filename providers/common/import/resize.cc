// Resize and Upsample, an axis at a time, as gathers by tables that each plan computes. Vendors'
// own kernels cover only a few of ONNX's coordinate and rounding modes.

#include <algorithm>
#include <cmath>

#include "import/registry.h"

namespace epforge {
namespace {

// Dividing by a rounded scale can miss an exact half. ORT allows as much for that.
constexpr float kTieTolerance = 1e-6f;

struct ResizeForm {
  ValueId x = kNoValue;
  ValueId scales = kNoValue;
  ValueId sizes = kNoValue;
  // What each entry of `scales` or `sizes` applies to; empty for all axes.
  Shape axes;
  size_t entries = 0;
  std::string coordinates;
  std::string rounding;
};

// Where along one input axis each output element lies.
struct Samples {
  size_t axis;
  int64_t extent;
  float scale;
  // Not float, which from 2^24 on would not hold the indices of an axis that stays as it is.
  std::vector<double> places;
};

// In float, as ORT does it: another precision would round a few exact halves the other way.
float Place(const std::string& mode, float index, float scale, float input, float output) {
  if (mode == "asymmetric") return index / scale;
  if (mode == "align_corners") return output > 1 ? index * (input - 1) / (output - 1) : 0;
  if (mode == "tf_half_pixel_for_nn") return (index + 0.5f) / scale;
  if (mode == "pytorch_half_pixel" && output <= 1) return 0;
  const float centre = (index + 0.5f) / scale - 0.5f;
  if (mode != "half_pixel_symmetric") return centre;
  return input / 2 * (1 - output / (scale * input)) + centre;
}

// What is asked of one input axis.
struct Request {
  size_t axis;
  int64_t extent;
  float scale;
  int64_t count;
};

Request ReadRequest(const Graph& graph, const ResizeForm& form, size_t entry) {
  const Shape& shape = graph.ShapeOf(form.x);
  if (form.axes.empty() && form.entries != shape.size()) {
    Fail(form.entries, " scales or sizes do not fit the shape ", shape);
  }
  const size_t axis = form.axes.empty() ? entry : NormalizeAxes(form.axes, shape.size())[entry];
  const int64_t extent = shape[axis];
  const bool by_size = form.sizes != kNoValue;
  const Number given = graph.HostOf(by_size ? form.sizes : form.scales).Get(entry);
  const float scale = by_size ? static_cast<float>(given) / extent : static_cast<float>(given);
  const Number count = by_size ? given : std::floor(scale * extent);
  if (!(count >= 0 && count <= kMaxExtent) || (extent == 0 && count > 0)) {
    Fail("axis ", axis, " of the shape ", shape, " cannot be resized as asked");
  }
  return {axis, extent, scale, static_cast<int64_t>(count)};
}

// ORT copies the input then, whatever the scales are.
bool KeepsShape(const Graph& graph, const ResizeForm& form) {
  for (size_t entry = 0; entry < form.entries; ++entry) {
    const Request request = ReadRequest(graph, form, entry);
    if (request.count != request.extent) return false;
  }
  return true;
}

Samples Sample(const Graph& graph, const ResizeForm& form, size_t entry) {
  const auto [axis, extent, asked, count] = ReadRequest(graph, form, entry);
  const float scale = KeepsShape(graph, form) ? 1 : asked;
  Samples samples{axis, extent, scale, std::vector<double>(count)};
  for (int64_t i = 0; i < count; ++i) {
    const double place = scale == 1 ? double(i) : Place(form.coordinates, i, scale, extent, count);
    samples.places[i] = std::clamp<double>(place, 0, extent - 1);
  }
  return samples;
}

double Round(const std::string& mode, double place, float scale) {
  if (mode == "round_prefer_floor" || mode == "round_prefer_ceil") {
    const bool is_tie = std::fabs(place - std::floor(place) - 0.5f) <= kTieTolerance;
    if (!is_tie) return std::round(place);
    return mode == "round_prefer_ceil" ? std::ceil(place) : std::floor(place);
  }
  // Opset 10 has no such attribute; ORT rounds up there when it shrinks.
  return mode == "ceil" || (mode.empty() && scale < 1) ? std::ceil(place) : std::floor(place);
}

ValueId TakeRounded(Builder& b, ValueId x, const ResizeForm& form, size_t entry,
                    const std::string& rounding) {
  const ValueId indices = b.Constant(DataType::kInt64, [=](const Graph& graph) {
    const Samples samples = Sample(graph, form, entry);
    Shape table;
    for (double place : samples.places) table.push_back(Round(rounding, place, samples.scale));
    return HostTensor::OfInts(table);
  });
  return b.Take(x, form.axes.empty() ? entry : form.axes[entry], indices);
}

ValueId Interpolate(Builder& b, ValueId x, const ResizeForm& form, size_t entry) {
  const DataType type = b.graph().TypeOf(x);
  const auto weights = [&](bool of_upper) {
    return b.Constant(type, [=](const Graph& graph) {
      const Samples samples = Sample(graph, form, entry);
      Shape shape(graph.ShapeOf(x).size() - samples.axis, 1);
      shape[0] = samples.places.size();
      HostTensor table(type, shape);
      for (int64_t i = 0; i < shape[0]; ++i) {
        const float fraction = samples.places[i] - std::floor(samples.places[i]);
        // On an element, both terms are that element. A weight of 0 would make its infinity NaN.
        table.Set(i, fraction == 0 ? 0.5f : of_upper ? fraction : 1 - fraction);
      }
      return table;
    });
  };
  const ValueId lower = TakeRounded(b, x, form, entry, "floor");
  const ValueId upper = TakeRounded(b, x, form, entry, "ceil");
  const std::vector<ValueId> terms{b.Elementwise(OpKind::kMul, {lower, weights(false)}),
                                   b.Elementwise(OpKind::kMul, {upper, weights(true)})};
  return b.Emit(OpKind::kAdd, terms, [=](const Graph& graph, Op& op) {
    if (Sample(graph, form, entry).scale == 1) op.Become(OpKind::kReshape, {x});
    return graph.ShapeOf(lower);
  });
}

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

ResizeForm ReadForm(Builder& b) {
  const Node& node = b.node();
  const Graph& graph = b.graph();
  ResizeForm form;
  form.x = b.Input(0);
  if (node.op_type == "Upsample" || node.version < 11) {
    form.scales = b.Parameter(1, "scales");
    form.coordinates = "asymmetric";
  } else {
    form.scales = UnlessEmpty(graph, b.Parameter(2));
    form.sizes = UnlessEmpty(graph, b.Parameter(3));
    form.axes = node.Ints("axes");
    form.coordinates = node.String("coordinate_transformation_mode", "half_pixel");
    form.rounding = node.String("nearest_mode", "round_prefer_floor");
  }
  if ((form.scales == kNoValue) == (form.sizes == kNoValue)) {
    Refuse("it is not known whether scales or sizes apply");
  }
  const auto& listed = graph.values[form.sizes == kNoValue ? form.scales : form.sizes].shape;
  form.entries = form.axes.empty() ? graph.RankOf(form.x).value_or(0) : form.axes.size();
  if (form.entries == 0 && listed && IsStatic(*listed)) form.entries = ElementCount(*listed);
  if (form.entries == 0) Refuse("the rank of its input is unknown");
  return form;
}

void ImportResize(Builder& b) {
  const Node& node = b.node();
  const std::string mode = node.String("mode", "nearest");
  if (mode != "nearest" && mode != "linear") Refuse("the mode ", mode, " is not implemented");
  if (mode == "linear" && !kFloats.Has(b.InputType(0))) Refuse("linear needs float or float16");
  if (node.Int("antialias", 0)) Refuse("antialias is not implemented");
  if (node.String("keep_aspect_ratio_policy", "stretch") != "stretch") {
    Refuse("keep_aspect_ratio_policy is not implemented");
  }
  const ResizeForm form = ReadForm(b);
  if (form.coordinates == "tf_crop_and_resize") Refuse("tf_crop_and_resize is not implemented");
  if (form.coordinates == "align_corners" && form.scales != kNoValue &&
      !HasWholeScales(b.graph(), form.scales)) {
    Refuse("ONNX and ORT disagree on align_corners, unless scales are constant whole numbers");
  }
  ValueId result = mode == "linear" ? b.Widened(form.x) : form.x;
  for (size_t entry = 0; entry < form.entries; ++entry) {
    result = mode == "linear" ? Interpolate(b, result, form, entry)
                              : TakeRounded(b, result, form, entry, form.rounding);
  }
  b.SetOutput(b.Cast(result, b.InputType(0)));
}

constexpr Importer kImporters[] = {
    {"Resize", OpKind::kGather, ImportResize},
    {"Upsample", OpKind::kGather, ImportResize},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
