// A host's tensor descriptors, checked by themselves and against what a model declares.
#pragma once

#include <map>
#include <optional>

#include "graph/tensor.h"
#include "onnxifi/status.h"

namespace epforge::onnxifi {

struct Tensor {
  std::string name;
  DataType type = DataType::kUndefined;
  Shape shape;
  void* data = nullptr;
  size_t bytes = 0;
};

// An input or an output of a model.
struct Declaration {
  std::string name;
  DataType type = DataType::kUndefined;
  std::optional<Shape> shape;
  // For each axis, the name of its extent, or nothing.
  std::vector<std::string> symbols;
};

// Rejects a type or a shape that no tensor can have.
size_t BytesOf(const std::string& name, uint64_t type, const Shape& shape);

std::vector<Tensor> ReadDescriptors(uint32_t count, const onnxTensorDescriptorV1* descriptors);

// A negative extent in `shape` fits any.
void CheckFits(const Tensor& tensor, DataType type, const Shape& shape);

// The extent that each symbol has been seen to have.
using Symbols = std::map<std::string, int64_t>;

// Each tensor must be a different one of `declarations`, and fit it. Returns the others.
std::vector<Declaration> Match(const std::vector<Tensor>& tensors,
                               std::vector<Declaration> declarations, Symbols& symbols);

}  // namespace epforge::onnxifi
