#include "layers/weights.h"

#include <cmath>
#include <cstring>
#include <utility>

#include "graph/view.h"

namespace epforge::xnnpack {
namespace {

template <class T>
void DequantizeAs(const void* data, const Shape& shape, const Quantization& quantization,
                  float* result) {
  const size_t scales = quantization.scales.size();
  const size_t count = ElementCount(shape);
  const size_t run = scales == 1 ? count : AroundAxis(shape, quantization.axis)[2];
  for (size_t start = 0, k = 0; start < count; start += run, k = k + 1 < scales ? k + 1 : 0) {
    const float scale = quantization.scales[k];
    const int64_t zero_point = quantization.zero_points[k];
    for (size_t i = start; i < start + run; ++i) {
      result[i] = (static_cast<const T*>(data)[i] - zero_point) * scale;
    }
  }
}

}  // namespace

LayerWeights::LayerWeights(const Graph& graph, const Op& op, const void* data, const void* bias)
    : graph_(graph),
      op_(op),
      data_(data),
      bias_(bias),
      quantization_(op.QuantizationOf(1)),
      shape_(graph.ShapeOf(op.inputs[1])) {
  if (const auto* window = std::get_if<Window>(&op.attributes)) {
    if (op.kind == OpKind::kConvTranspose) {
      shape_[0] = std::exchange(shape_[1], shape_[0] / window->groups) * window->groups;
    }
    std::rotate(shape_.begin() + 1, shape_.begin() + 2, shape_.end());
    shape_ = PlanarImage(shape_);
  } else {
    transposed_ = op.kind == OpKind::kMatMul || !op.As<GemmForm>().transpose_b;
  }
  outputs_ = shape_[transposed_];
}

size_t LayerWeights::Depth(size_t step) const {
  if (shape_.size() == 2) return RoundUp(shape_[!transposed_], step);
  return shape_[1] * shape_[2] * RoundUp(shape_[3], step);
}

bool LayerWeights::AreSymmetric() const {
  const DataType type = graph_.TypeOf(op_.inputs[1]);
  if (!quantization_ || !kBytes.Has(type) || op_.kind == OpKind::kConvTranspose) return false;
  if (quantization_->scales.size() > 1 && quantization_->axis != (transposed_ ? 1 : 0))
    return false;
  const int64_t middle = type == DataType::kUint8 ? 128 : 0;
  for (int64_t zero_point : quantization_->zero_points) {
    if (zero_point != middle) return false;
  }
  return !std::memchr(data_, middle ^ 0x80, ElementCount(shape_));
}

bool LayerWeights::AreFinite() const {
  if (quantization_) return true;
  const auto* first = static_cast<const float*>(data_);
  return std::all_of(first, first + ElementCount(shape_), [](float x) { return std::isfinite(x); });
}

template <class T>
const T* LayerWeights::Reordered(const T* data, Bytes& storage) const {
  if (shape_.size() == 2) return data;
  const size_t taps = shape_[1] * shape_[2];
  const size_t inputs = shape_[3];
  const bool spreads = op_.kind == OpKind::kConvTranspose;
  if (!spreads && (taps == 1 || inputs == 1)) return data;

  const size_t per_group = outputs_ / op_.As<Window>().groups;
  const size_t input_stride = spreads ? per_group * taps : taps;
  Bytes result(ElementCount(shape_) * sizeof(T));
  T* to = result.data<T>();
  for (size_t output = 0; output < outputs_; ++output) {
    const size_t within = spreads ? output % per_group : 0;
    const T* from = data + ((output - within) * inputs + within) * taps;
    for (size_t tap = 0; tap < taps; ++tap) {
      for (size_t input = 0; input < inputs; ++input) *to++ = from[input * input_stride + tap];
    }
  }
  storage = std::move(result);
  return storage.data<T>();
}

const float* LayerWeights::Floats(Bytes& storage) const {
  if (!quantization_) return Reordered(static_cast<const float*>(data_), storage);
  const DataType type = graph_.TypeOf(op_.inputs[1]);
  const auto dequantize = type == DataType::kInt8    ? DequantizeAs<int8_t>
                          : type == DataType::kUint8 ? DequantizeAs<uint8_t>
                                                     : DequantizeAs<int32_t>;
  storage = Bytes(ElementCount(shape_) * sizeof(float));
  dequantize(data_, graph_.ShapeOf(op_.inputs[1]), *quantization_, storage.data<float>());
  return Reordered(storage.data<const float>(), storage);
}

const int8_t* LayerWeights::Integers(Bytes& storage) const {
  const bool is_signed = graph_.TypeOf(op_.inputs[1]) == DataType::kInt8;
  // Packing for VNNI loads the end of each row as a whole word, and ORT's memory has no room there.
  if (is_signed && Depth() % sizeof(uint64_t) == 0) {
    return Reordered(static_cast<const int8_t*>(data_), storage);
  }
  storage = Bytes(data_, ElementCount(shape_));
  if (!is_signed) {
    std::for_each_n(storage.data<uint8_t>(), storage.size(), [](uint8_t& byte) { byte ^= 0x80; });
  }
  return Reordered(storage.data<const int8_t>(), storage);
}

std::vector<float> LayerWeights::Scales() const {
  std::vector<float> scales = quantization_->scales;
  scales.resize(outputs_, quantization_->scales[0]);
  return scales;
}

std::vector<double> LayerWeights::Bias() const {
  std::vector<double> result(outputs_);
  if (!bias_) return result;
  const ValueId id = op_.inputs[2];
  const HostTensor given(graph_.TypeOf(id), graph_.ShapeOf(id), bias_);
  const Quantization* quantization = op_.QuantizationOf(2);
  const double beta = op_.kind == OpKind::kGemm ? op_.As<GemmForm>().beta : 1;
  for (size_t i = 0; i < outputs_; ++i) {
    double value = given.Get(i % given.count());
    if (quantization) {
      const size_t k = i % quantization->scales.size();
      value = (value - quantization->zero_points[k]) * quantization->scales[k];
    }
    result[i] = beta * value;
  }
  return result;
}

std::vector<float> LayerWeights::FloatBias() const {
  const std::vector<double> bias = Bias();
  return {bias.begin(), bias.end()};
}

Window Planar(Window window) {
  if (window.kernel.size() == 2) return window;
  for (Shape* list : {&window.kernel, &window.strides, &window.dilations}) {
    list->insert(list->begin(), 1);
  }
  for (Shape* list : {&window.pads_begin, &window.pads_end, &window.output_padding}) {
    list->insert(list->begin(), 0);
  }
  return window;
}

Shape PlanarImage(Shape shape) {
  if (shape.size() == 3) shape.insert(shape.begin() + 1, 1);
  return shape;
}

}  // namespace epforge::xnnpack
