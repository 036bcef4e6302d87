// Serialised ONNX models. ORT's C API cannot turn an input into a constant, so this edits bytes.
#pragma once

#include "onnxifi/tensor.h"

namespace epforge::onnxifi {

// Protobuf's limit, which holds for a model with its weights.
inline constexpr size_t kMaxModelBytes = INT32_MAX;

struct Model {
  std::string bytes;
  // Those that are not constants.
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
};

// `weights`, and any input that has an initializer, become constants.
Model WithWeights(std::string_view model, const std::vector<Tensor>& weights);

// The inputs that look like weights become constants of ones.
Model WithPlaceholders(std::string_view model);

// A model that does nothing, in these versions.
std::string EmptyModel(int ir_version, int opset);

}  // namespace epforge::onnxifi
