#pragma once

#include "subgraph.h"

namespace epforge::xnnpack {

// A layer's constants, from ONNX's order and types to XNNPACK's.
class LayerWeights {
 public:
  // `data` and `bias` must outlive this.
  LayerWeights(const Graph& graph, const Op& op, const void* data, const void* bias);

  // Output channels, height, width, a group's input channels. For a matrix, the shape that it has.
  const Shape& shape() const { return shape_; }
  size_t outputs() const { return outputs_; }
  // The products in one output's sum, with each tap padded to a multiple of `step`.
  size_t Depth(size_t step = 1) const;
  // Whether it is a matrix with a column, and not a row, for each output.
  bool transposed() const { return transposed_; }

  // Whether XNNPACK's integer kernels take them: int8 from -127 to 127, scaled for each output.
  bool AreSymmetric() const;
  bool AreFinite() const;
  // These two point into `storage`, unless the original will do.
  const float* Floats(Bytes& storage) const;
  const int8_t* Integers(Bytes& storage) const;
  // One for each output.
  std::vector<float> Scales() const;
  std::vector<double> Bias() const;
  std::vector<float> FloatBias() const;

 private:
  template <class T>
  const T* Reordered(const T* data, Bytes& storage) const;

  const Graph& graph_;
  const Op& op_;
  const void* const data_;
  const void* const bias_;
  const Quantization* const quantization_;
  Shape shape_;
  bool transposed_ = false;
  size_t outputs_;
};

// A 1-D window or image as a 2-D one of height 1.
Window Planar(Window window);
Shape PlanarImage(Shape channels_last);

}  // namespace epforge::xnnpack
