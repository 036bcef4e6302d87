// Resize. Its parts work an axis at a time, as gathers by tables, because vendors' own kernels
// cover only a few of ONNX's coordinate and rounding modes.

#include <algorithm>
#include <cmath>

#include "ops/registry.h"

namespace epforge {
namespace {

// Dividing by a rounded scale can miss an exact half. ORT allows as much for that.
constexpr float kTieTolerance = 1e-6f;

// Its parameters, of which it has one.
enum { kScales, kSizes };

Shape InferResize(const Graph& graph, Op& op) {
  const Shape& input = graph.ShapeOf(op.inputs[0]);
  Resampling& form = op.As<Resampling>();
  const bool by_size = op.Parameter(kSizes) != kNoValue;
  const HostTensor& entries = graph.HostOf(op.Parameter(by_size ? kSizes : kScales));
  form.axes =
      form.axes.empty() ? AxesFrom(0, input.size()) : NormalizeAxes(form.axes, input.size());
  if (entries.count() != static_cast<int64_t>(form.axes.size())) {
    Fail(entries.count(), " scales or sizes do not fit the shape ", input);
  }
  Shape output = input;
  for (size_t i = 0; i < form.axes.size(); ++i) {
    const int64_t extent = input[form.axes[i]];
    const Number given = entries.Get(i);
    const float scale = by_size ? static_cast<float>(given) / extent : static_cast<float>(given);
    const Number count = by_size ? given : std::floor(scale * extent);
    if (!(count >= 0 && count <= kMaxExtent) || (extent == 0 && count > 0)) {
      Fail("axis ", form.axes[i], " of the shape ", input, " cannot be resized as asked");
    }
    form.scales.push_back(scale);
    output[form.axes[i]] = count;
  }
  // ORT copies the input then, whatever the scales are.
  if (output == input) BecomeView(op);
  return output;
}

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

double Round(const std::string& mode, double place, float scale) {
  if (mode == "round_prefer_floor" || mode == "round_prefer_ceil") {
    const bool is_tie = std::fabs(place - std::floor(place) - 0.5f) <= kTieTolerance;
    if (!is_tie) return std::round(place);
    return mode == "round_prefer_ceil" ? std::ceil(place) : std::floor(place);
  }
  // Opset 10 has no such attribute; ORT rounds up there when it shrinks.
  return mode == "ceil" || (mode.empty() && scale < 1) ? std::ceil(place) : std::floor(place);
}

// Where along one input axis each output element lies.
struct Samples {
  int64_t axis;
  float scale;
  // Not float, which from 2^24 on would not hold the indices of an axis with a scale of 1.
  std::vector<double> places;
};

ValueId TakeRounded(Emitter& e, ValueId x, const Samples& samples, const std::string& rounding) {
  Shape table;
  for (double place : samples.places) table.push_back(Round(rounding, place, samples.scale));
  return e.Emit(OpKind::kGather, {x, e.Ints(table)}, Axis{samples.axis});
}

ValueId Interpolate(Emitter& e, ValueId x, const Samples& samples) {
  Shape shape(e.graph().ShapeOf(x).size() - samples.axis, 1);
  shape[0] = samples.places.size();
  const auto term = [&](bool is_upper) {
    HostTensor weights(e.graph().TypeOf(x), shape);
    for (int64_t i = 0; i < shape[0]; ++i) {
      const float fraction = samples.places[i] - std::floor(samples.places[i]);
      // On an element, both terms are that element. A weight of 0 would make its infinity NaN.
      weights.Set(i, fraction == 0 ? 0.5f : is_upper ? fraction : 1 - fraction);
    }
    const ValueId taken = TakeRounded(e, x, samples, is_upper ? "ceil" : "floor");
    return e.Emit(OpKind::kMul, {taken, e.Constant(std::move(weights))});
  };
  return e.Emit(OpKind::kAdd, {term(false), term(true)});
}

// Keys's kernel, at this distance from a pixel.
float CubicWeight(float a, float distance) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a;
}

// The samples may lie outside the axis.
ValueId InterpolateCubically(Emitter& e, ValueId x, const Samples& samples,
                             const Resampling& form) {
  constexpr int kTaps = 4;
  const int64_t extent = e.graph().ShapeOf(x)[samples.axis];
  Shape shape(e.graph().ShapeOf(x).size() - samples.axis, 1);
  shape[0] = samples.places.size();
  std::vector<Shape> tables(kTaps);
  std::vector<std::vector<Number>> weights(kTaps);
  for (double place : samples.places) {
    float total = 0;
    for (int tap = 0; tap < kTaps; ++tap) {
      const int64_t pixel = std::floor(place) + tap - 1;
      tables[tap].push_back(std::clamp<int64_t>(pixel, 0, extent - 1));
      const bool counts = !form.excludes_outside || tables[tap].back() == pixel;
      const float weight = CubicWeight(form.cubic_coefficient, std::fabs(place - pixel));
      total += weights[tap].emplace_back(counts ? weight : 0);
    }
    for (int tap = 0; tap < kTaps && form.excludes_outside; ++tap) weights[tap].back() /= total;
  }
  ValueId sum = kNoValue;
  for (int tap = 0; tap < kTaps; ++tap) {
    const ValueId taken = e.Emit(OpKind::kGather, {x, e.Ints(tables[tap])}, Axis{samples.axis});
    const ValueId term =
        e.Mul(taken, e.Constant(HostTensor::Of(e.graph().TypeOf(x), shape, weights[tap])));
    sum = tap == 0 ? term : e.Add(sum, term);
  }
  return sum;
}

void DecomposeResize(Emitter& e, const Op& op) {
  const Resampling& form = op.As<Resampling>();
  const bool is_cubic = form.interpolation == Interpolation::kCubic;
  ValueId result = op.inputs[0];
  for (size_t i = 0; i < form.axes.size(); ++i) {
    Samples samples{form.axes[i], form.scales[i], {}};
    const int64_t extent = e.graph().ShapeOf(result)[samples.axis];
    const int64_t count = e.graph().ShapeOf(op.output)[samples.axis];
    if (samples.scale == 1 && count == extent) continue;
    for (int64_t k = 0; k < count; ++k) {
      const double place =
          samples.scale == 1 ? double(k) : Place(form.coordinates, k, samples.scale, extent, count);
      samples.places.push_back(is_cubic ? place : std::clamp<double>(place, 0, extent - 1));
    }
    if (form.interpolation == Interpolation::kNearest) {
      result = TakeRounded(e, result, samples, form.rounding);
    } else {
      result = is_cubic ? InterpolateCubically(e, result, samples, form)
                        : Interpolate(e, result, samples);
    }
  }
  e.Assign(result, op.output);
}

void OutlineResize(Emitter& e, const Op& op) {
  const ValueId taken = e.Emit(OpKind::kGather, {op.inputs[0], e.Ints({})}, Axis{});
  if (op.As<Resampling>().interpolation == Interpolation::kNearest) return;
  e.Emit(OpKind::kAdd, {e.Emit(OpKind::kMul, {taken, taken}), taken});
}

constexpr Kind kKinds[] = {
    Kind(OpKind::kResize, InferResize, kEvaluatesInParts)
        .Decomposed(DecomposeResize)
        .Outlined(OutlineResize),
};
const KindRegistration kRegistration(kKinds);

}  // namespace
}  // namespace epforge
