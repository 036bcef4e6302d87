// The device memory that a call reads or writes through one of its operands.
#pragma once

#include "kernels/tensor.h"

namespace epforge::cann {

template <class NoTensor>
size_t BytesIn(const NoTensor&) {
  return 0;
}

inline size_t BytesIn(const Tensor& tensor) {
  return BytesOf(tensor.type,
                 ElementCount(tensor.view ? tensor.view->SourceShape() : tensor.shape));
}

inline size_t BytesIn(const std::optional<Tensor>& tensor) { return tensor ? BytesIn(*tensor) : 0; }

inline size_t BytesIn(const std::vector<Tensor>& tensors) {
  size_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += BytesIn(tensor);
  return bytes;
}

}  // namespace epforge::cann
