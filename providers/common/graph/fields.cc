#include "graph/fields.h"

namespace epforge {
namespace {

template <class Enum>
Choice OneOf(Enum& value, std::vector<std::string_view> words) {
  static_assert(sizeof value == 1);
  return {reinterpret_cast<uint8_t*>(&value), std::move(words)};
}

Record Describe(std::monostate&) { return {}; }

Record Describe(Coefficients& a) {
  return {"Coefficients", {{"alpha", &a.alpha}, {"scale", &a.scale}}};
}

Record Describe(Bounds& a) { return {"Bounds", {{"low", &a.low}, {"high", &a.high}}}; }

Record Describe(Window& a) {
  return {"Window",
          {{"kernel", &a.kernel},
           {"strides", &a.strides},
           {"dilations", &a.dilations},
           {"pads_begin", &a.pads_begin},
           {"pads_end", &a.pads_end},
           {"output_padding", &a.output_padding},
           {"groups", &a.groups},
           {"count_pads", &a.count_pads},
           {"channels_last", &a.channels_last},
           {"auto_pad", OneOf(a.auto_pad, {"none", "same_upper", "same_lower"})},
           {"ceil_mode", &a.ceil_mode},
           {"counts_overhang", &a.counts_overhang}}};
}

Record Describe(GemmForm& a) {
  return {"GemmForm",
          {{"transpose_a", &a.transpose_a},
           {"transpose_b", &a.transpose_b},
           {"alpha", &a.alpha},
           {"beta", &a.beta}}};
}

Record Describe(Normalization& a) {
  return {"Normalization", {{"axis", &a.axis}, {"epsilon", &a.epsilon}}};
}

Record Describe(Axis& a) { return {"Axis", {{"axis", &a.axis}}}; }

Record Describe(Axes& a) { return {"Axes", {{"axes", &a.axes}}}; }

Record Describe(SliceRange& a) {
  return {"SliceRange", {{"starts", &a.starts}, {"steps", &a.steps}}};
}

Record Describe(Padding& a) {
  return {"Padding", {{"begin", &a.begin}, {"end", &a.end}, {"value", &a.value}}};
}

Choice OneOf(BorderMode& mode) { return OneOf(mode, {"constant", "edge", "reflect", "wrap"}); }

Choice OneOf(Interpolation& mode) { return OneOf(mode, {"nearest", "linear", "cubic"}); }

Choice OneOf(Gate& gate) { return OneOf(gate, {"sigmoid", "tanh", "relu"}); }

Record Describe(Bordering& a) {
  Record record{"Bordering", Describe(a.padding).fields};
  record.fields.push_back({"mode", OneOf(a.mode)});
  return record;
}

Record Describe(Resampling& a) {
  return {"Resampling",
          {{"interpolation", OneOf(a.interpolation)},
           {"coordinates", &a.coordinates},
           {"rounding", &a.rounding},
           {"cubic_coefficient", &a.cubic_coefficient},
           {"excludes_outside", &a.excludes_outside},
           {"axes", &a.axes},
           {"scales", &a.scales}}};
}

Record Describe(Reduction& a) {
  return {"Reduction", {{"drops_axes", &a.drops_axes}, {"first_axis", &a.first_axis}}};
}

Record Describe(Part& a) {
  return {"Part", {{"axis", &a.axis}, {"index", &a.index}, {"count", &a.count}}};
}

Record Describe(Reshaping& a) {
  Choice rule = OneOf(a.rule, {"target", "target_with_zeros", "flatten", "rows", "squeeze",
                               "unsqueeze", "per_channel"});
  return {"Reshaping", {{"rule", std::move(rule)}, {"axis", &a.axis}}};
}

Record Describe(AxisRange& a) { return {"AxisRange", {{"start", &a.start}, {"end", &a.end}}}; }

Record Describe(Sampling& a) {
  return {"Sampling",
          {{"interpolation", OneOf(a.interpolation)},
           {"border", OneOf(a.border)},
           {"aligns_corners", &a.aligns_corners}}};
}

Record Describe(Attending& a) {
  return {"Attending",
          {{"scale", &a.scale},
           {"has_bias", &a.has_bias},
           {"has_mask", &a.has_mask},
           {"hides_where_true", &a.hides_where_true},
           {"fill", &a.fill},
           {"adds_last", &a.adds_last},
           {"zeroes_nan", &a.zeroes_nan},
           {"keys_are_rows", &a.keys_are_rows},
           {"layers", &a.layers},
           {"interleaved", &a.interleaved}}};
}

Record Describe(Summing& a) {
  return {"Summing", {{"axis", &a.axis}, {"epsilon", &a.epsilon}, {"addends", &a.addends}}};
}

Record Describe(Chaining& a) {
  return {"Chaining",
          {{"kinds", &a.kinds}, {"left", &a.left}, {"right", &a.right}, {"numbers", &a.numbers}}};
}

Record Describe(Causality& a) {
  return {"Causality", {{"scale", &a.scale}, {"window", &a.window}, {"cap", &a.cap}}};
}

Record Describe(Rotating& a) {
  return {"Rotating",
          {{"interleaved", &a.interleaved},
           {"may_be_partial", &a.may_be_partial},
           {"first_head", &a.first_head},
           {"heads", &a.heads}}};
}

Record Describe(Blocks& a) {
  return {"Blocks",
          {{"bits", &a.bits},
           {"is_signed", &a.is_signed},
           {"size", &a.size},
           {"depth", &a.depth},
           {"accuracy_level", &a.accuracy_level}}};
}

Record Describe(Merging& a) {
  return {"Merging",
          {{"merge", OneOf(a.merge, {"replace", "add", "mul", "max", "min"})}, {"axis", &a.axis}}};
}

Record Describe(Ranking& a) {
  return {"Ranking", {{"descending", &a.descending}, {"axis", &a.axis}, {"count", &a.count}}};
}

Record Describe(Scanning& a) {
  return {"Scanning", {{"exclusive", &a.exclusive}, {"reverse", &a.reverse}, {"axis", &a.axis}}};
}

Record Describe(Recurrent& a) {
  return {"Recurrent",
          {{"cell", OneOf(a.cell, {"plain", "gru", "linear_gru", "lstm"})},
           {"reverse", &a.reverse},
           {"f", OneOf(a.f)},
           {"g", OneOf(a.g)},
           {"h", OneOf(a.h)},
           {"clip", &a.clip},
           {"has_peepholes", &a.has_peepholes},
           {"has_lengths", &a.has_lengths}}};
}

Record Describe(Equation& a) { return {"Equation", {{"text", &a.text}}}; }

}  // namespace

Record RecordOf(Attributes& attributes) {
  return std::visit([](auto& each) { return Describe(each); }, attributes);
}

Record RecordOf(Epilogue& a) {
  return {"Epilogue",
          {{"residual", &a.residual},
           {"low", &a.low},
           {"high", &a.high},
           {"activation", OneOf(a.activation, {"none", "gelu", "gelu_tanh", "silu"})}}};
}

Record RecordOf(Quantization& a) {
  return {"Quantization",
          {{"scales", &a.scales}, {"zero_points", &a.zero_points}, {"axis", &a.axis}}};
}

Record RecordOf(PackedInputs& a) {
  return {"Packed", {{"count", &a.count}, {"handle", &a.handle}}};
}

}  // namespace epforge
