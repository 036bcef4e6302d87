#include "onnxifi/tensor.h"

#include <algorithm>

namespace epforge::onnxifi {
namespace {

// By ONNX's number of the type, up to bfloat16. Strings have no size.
constexpr size_t kElementSizes[] = {0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8, 8, 16, 2};

void CheckMemoryType(const std::string& name, uint64_t type) {
  if (type == ONNXIFI_MEMORY_TYPE_CPU) return;
  const bool known =
      type == ONNXIFI_MEMORY_TYPE_CUDA_BUFFER || type == ONNXIFI_MEMORY_TYPE_OPENCL_BUFFER ||
      type == ONNXIFI_MEMORY_TYPE_OPENGLES_TEXTURE_2D || type == ONNXIFI_MEMORY_TYPE_D3D_RESOURCE;
  Reject(known ? ONNXIFI_STATUS_UNSUPPORTED_MEMORY_TYPE : ONNXIFI_STATUS_INVALID_MEMORY_TYPE, name,
         " is not in CPU memory");
}

Tensor Read(const onnxTensorDescriptorV1& descriptor) {
  if (descriptor.tag != ONNXIFI_TAG_TENSOR_DESCRIPTOR_V1) {
    Reject(ONNXIFI_STATUS_UNSUPPORTED_TAG, "a tensor descriptor has an unknown tag");
  }
  Tensor tensor;
  tensor.name = Required(descriptor.name, "a tensor's name");
  if (descriptor.dimensions > 0) {
    const uint64_t* extents = Required(descriptor.shape, "a tensor's shape");
    tensor.shape.assign(extents, extents + descriptor.dimensions);
  }
  tensor.bytes = BytesOf(tensor.name, descriptor.dataType, tensor.shape);
  tensor.type = static_cast<DataType>(descriptor.dataType);
  CheckMemoryType(tensor.name, descriptor.memoryType);
  tensor.data = reinterpret_cast<void*>(descriptor.buffer);
  if (!tensor.data) Reject(ONNXIFI_STATUS_INVALID_MEMORY_LOCATION, tensor.name, " has no buffer");
  return tensor;
}

void CheckSymbols(const Tensor& tensor, const Declaration& declaration, Symbols& symbols) {
  for (size_t axis = 0; axis < declaration.symbols.size(); ++axis) {
    const std::string& symbol = declaration.symbols[axis];
    if (symbol.empty()) continue;
    const int64_t extent = symbols.emplace(symbol, tensor.shape[axis]).first->second;
    if (extent != tensor.shape[axis]) {
      Reject(ONNXIFI_STATUS_MISMATCHING_SHAPE, tensor.name, " has the shape ", tensor.shape,
             ", but ", symbol, " is ", extent);
    }
  }
}

}  // namespace

size_t BytesOf(const std::string& name, uint64_t type, const Shape& shape) {
  int64_t bytes = type < std::size(kElementSizes) ? kElementSizes[type] : 0;
  if (bytes == 0) Reject(ONNXIFI_STATUS_INVALID_DATATYPE, name, " has the unknown type ", type);
  for (int64_t extent : shape) {
    if (extent <= 0 || __builtin_mul_overflow(bytes, extent, &bytes)) {
      Reject(ONNXIFI_STATUS_INVALID_SHAPE, name, " has the empty or impossible shape ", shape);
    }
  }
  return bytes;
}

std::vector<Tensor> ReadDescriptors(uint32_t count, const onnxTensorDescriptorV1* descriptors) {
  std::vector<Tensor> tensors;
  for (uint32_t i = 0; i < count; ++i) {
    tensors.push_back(Read(Required(descriptors, "the tensor descriptors")[i]));
  }
  return tensors;
}

void CheckFits(const Tensor& tensor, DataType type, const Shape& shape) {
  if (tensor.type != type) {
    Reject(ONNXIFI_STATUS_MISMATCHING_DATATYPE, tensor.name, " is described with the type ",
           static_cast<int>(tensor.type), ", but the model's is ", static_cast<int>(type));
  }
  const auto fits = [](int64_t given, int64_t wanted) { return wanted < 0 || given == wanted; };
  if (!std::equal(tensor.shape.begin(), tensor.shape.end(), shape.begin(), shape.end(), fits)) {
    Reject(ONNXIFI_STATUS_MISMATCHING_SHAPE, tensor.name, " is described with the shape ",
           tensor.shape, ", but the model's is ", shape);
  }
}

std::vector<Declaration> Match(const std::vector<Tensor>& tensors,
                               std::vector<Declaration> declarations, Symbols& symbols) {
  for (const Tensor& tensor : tensors) {
    const auto named = [&](const Declaration& each) { return each.name == tensor.name; };
    const auto found = std::find_if(declarations.begin(), declarations.end(), named);
    if (found == declarations.end()) {
      Reject(ONNXIFI_STATUS_INVALID_NAME, "the model has no place for ", tensor.name,
             ", or it is given twice");
    }
    const DataType type = found->type == DataType::kUndefined ? tensor.type : found->type;
    CheckFits(tensor, type, found->shape.value_or(tensor.shape));
    CheckSymbols(tensor, *found, symbols);
    declarations.erase(found);
  }
  return declarations;
}

}  // namespace epforge::onnxifi
