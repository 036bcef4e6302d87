// XNNPACK's subgraphs, over tensors that a plan has placed.
#pragma once

#include <xnnpack.h>

#include <map>

#include "bytes.h"
#include "threads.h"
#include "workspace.h"

namespace epforge::xnnpack {

// Fails unless `status` is success.
void Check(xnn_status status, const char* call);
#define EPFORGE_XNN(function, ...) Check(function(__VA_ARGS__), #function)

using Sizes = std::vector<size_t>;
inline Sizes SizesOf(const Shape& shape) { return Sizes(shape.begin(), shape.end()); }

// How XNNPACK is to read a tensor's elements.
struct Element {
  xnn_datatype type = xnn_datatype_fp32;
  int32_t zero_point = 0;
  float scale = 1;

  // A quantised uint8 is given as the int8 that `ToSigned` makes of it.
  static Element Of(DataType type, const Quantization* quantization);
  static Element OfInput(const Graph& graph, const Op& op, size_t input);
  static Element OfOutput(const Graph& graph, const Op& op);

  // `clamp` without the bounds that saturation enforces anyway.
  Epilogue Binding(Epilogue clamp) const;
  // Whether the bounds are different integers, as XNNPACK demands.
  bool HasRoomWithin(Epilogue clamp) const;
};

// One layer's weights in the form that a microkernel reads.
struct Packed {
  Bytes bytes;
  // XNNPACK's fingerprint of that form.
  uint32_t seed = 0;
  // Whether XNNPACK reads the original weights even when it is given these.
  bool needs_original = false;
};

// How XNNPACK would pack a layer's weights. It has no bytes if XNNPACK needs the originals.
struct PackedForm {
  size_t bytes = 0;
  uint32_t seed = 0;
};

class WeightsCache;

class Runtime {
 public:
  Runtime(Runtime&&);
  ~Runtime();

  size_t ScratchBytes() const { return workspace_.BytesFor(handle_.get()); }
  void Run(const std::vector<void*>& addresses, char* scratch);

 private:
  friend class Subgraph;
  Runtime(std::unique_ptr<WeightsCache> cache, std::vector<ValueId> values);

  std::unique_ptr<WeightsCache> cache_;
  Workspace workspace_;
  std::unique_ptr<xnn_runtime, xnn_status (*)(xnn_runtime_t)> handle_;
  std::vector<ValueId> values_;
  std::vector<xnn_external_value> externals_;
};

// The nodes of one operation. They run in the order of their definition, and see each of its values
// in the shape that suits them.
class Subgraph {
 public:
  using Tensor = uint32_t;

  // `operands` bounds the calls of `Input` and `Output`.
  explicit Subgraph(size_t operands);
  ~Subgraph();

  xnn_subgraph_t get() const { return handle_.get(); }

  Tensor Input(ValueId id, const Shape& shape, Element element = {});
  Tensor Output(ValueId id, const Shape& shape, Element element = {});
  Tensor Temporary(const Shape& shape, Element element = {});
  // Floats, or integers of `type` if there are `scales`. Both must outlive the subgraph's runtime.
  Tensor Constant(const void* data, const Shape& shape, xnn_datatype type = xnn_datatype_fp32,
                  const std::vector<float>& scales = {}, size_t axis = 0);

  void Unary(xnn_unary_operator kind, Tensor input, Tensor output);
  void Binary(xnn_binary_operator kind, Tensor a, Tensor b, Tensor output, Epilogue clamp = {});
  void Transpose(Tensor input, Tensor output, const Shape& order);

  // Weights at the address `kernel` have been packed already.
  void Reuse(const void* kernel, const Packed& packed);

  Runtime Compile(Threads& threads) &&;
  // Packs the weights of the only node.
  Packed Pack();
  // The same without reading them.
  PackedForm Measure();

 private:
  Tensor Define(const Shape& shape, Element element, const void* data, ValueId id, uint32_t flags);

  std::unique_ptr<xnn_subgraph, xnn_status (*)(xnn_subgraph_t)> handle_;
  std::unique_ptr<WeightsCache> cache_;
  std::vector<ValueId> values_;
};

}  // namespace epforge::xnnpack
