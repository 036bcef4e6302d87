#include "subgraph.h"

#include "weights_cache.h"

namespace epforge::xnnpack {

void Check(xnn_status status, const char* call) {
  if (status == xnn_status_success) return;
  if (status == xnn_status_out_of_memory) throw OutOfMemory(Text(call, " ran out of memory"));
  const char* hint = status == xnn_status_unsupported_hardware ? ": this CPU is not supported" : "";
  Fail(call, " failed with XNNPACK's status ", status, hint);
}

Element Element::Of(DataType type, const Quantization* quantization) {
  if (!quantization) return {};
  const int32_t shift = type == DataType::kUint8 ? 128 : 0;
  return {xnn_datatype_qint8, static_cast<int32_t>(quantization->zero_points[0] - shift),
          quantization->scales[0]};
}

Element Element::OfInput(const Graph& graph, const Op& op, size_t input) {
  return Of(graph.TypeOf(op.inputs[input]), op.QuantizationOf(input));
}

Element Element::OfOutput(const Graph& graph, const Op& op) {
  const bool quantized = op.quantized && op.quantized->output;
  return Of(graph.TypeOf(op.output), quantized ? &*op.quantized->output : nullptr);
}

Epilogue Element::Binding(Epilogue clamp) const {
  if (type != xnn_datatype_qint8) return clamp;
  if (clamp.low / scale + zero_point <= INT8_MIN) clamp.low = Epilogue{}.low;
  if (clamp.high / scale + zero_point >= INT8_MAX) clamp.high = Epilogue{}.high;
  return clamp;
}

bool Element::HasRoomWithin(Epilogue clamp) const {
  const auto level = [&](float x) {
    return std::clamp<float>(x / scale + zero_point, INT8_MIN, INT8_MAX);
  };
  return level(clamp.high) - level(clamp.low) > 1;
}

Runtime::Runtime(std::unique_ptr<WeightsCache> cache, std::vector<ValueId> values)
    : cache_(std::move(cache)),
      handle_(nullptr, xnn_delete_runtime),
      values_(std::move(values)),
      externals_(values_.size()) {}

Runtime::Runtime(Runtime&&) = default;
Runtime::~Runtime() = default;

void Runtime::Run(const std::vector<void*>& addresses, char* scratch) {
  workspace_.MoveTo(scratch, handle_.get());
  for (uint32_t i = 0; i < values_.size(); ++i) externals_[i] = {i, addresses[values_[i]]};
  EPFORGE_XNN(xnn_setup_runtime_v2, handle_.get(), externals_.size(), externals_.data());
  EPFORGE_XNN(xnn_invoke_runtime, handle_.get());
}

Subgraph::Subgraph(size_t operands)
    : handle_(nullptr, xnn_delete_subgraph), cache_(std::make_unique<WeightsCache>()) {
  xnn_subgraph_t subgraph = nullptr;
  EPFORGE_XNN(xnn_create_subgraph, operands, 0, &subgraph);
  handle_.reset(subgraph);
}

Subgraph::~Subgraph() = default;

Subgraph::Tensor Subgraph::Define(const Shape& shape, Element element, const void* data, ValueId id,
                                  uint32_t flags) {
  const Sizes sizes = SizesOf(shape);
  const uint32_t external = id == kNoValue ? XNN_INVALID_VALUE_ID : values_.size();
  if (id != kNoValue) values_.push_back(id);
  Tensor tensor = 0;
  if (element.type == xnn_datatype_fp32 || element.type == xnn_datatype_fp16) {
    EPFORGE_XNN(xnn_define_tensor_value, get(), element.type, sizes.size(), sizes.data(), data,
                external, flags, &tensor);
  } else if (element.type == xnn_datatype_qdint8) {
    EPFORGE_XNN(xnn_define_dynamically_quantized_tensor_value, get(), element.type, sizes.size(),
                /*num_nonbatch_dims=*/1, sizes.data(), external, flags, &tensor);
  } else {
    EPFORGE_XNN(xnn_define_quantized_tensor_value, get(), element.type, element.zero_point,
                element.scale, sizes.size(), sizes.data(), data, external, flags, &tensor);
  }
  return tensor;
}

Subgraph::Tensor Subgraph::Input(ValueId id, const Shape& shape, Element element) {
  return Define(shape, element, nullptr, id, XNN_VALUE_FLAG_EXTERNAL_INPUT);
}

Subgraph::Tensor Subgraph::Output(ValueId id, const Shape& shape, Element element) {
  return Define(shape, element, nullptr, id, XNN_VALUE_FLAG_EXTERNAL_OUTPUT);
}

Subgraph::Tensor Subgraph::Temporary(const Shape& shape, Element element) {
  return Define(shape, element, nullptr, kNoValue, 0);
}

Subgraph::Tensor Subgraph::Constant(const void* data, const Shape& shape, xnn_datatype type,
                                    const std::vector<float>& scales, size_t axis) {
  if (scales.empty()) return Define(shape, {}, data, kNoValue, 0);
  Tensor tensor = 0;
  EPFORGE_XNN(xnn_define_channelwise_quantized_tensor_value, get(), type, scales.data(),
              shape.size(), axis, SizesOf(shape).data(), data, XNN_INVALID_VALUE_ID, 0, &tensor);
  return tensor;
}

void Subgraph::Unary(xnn_unary_operator kind, Tensor input, Tensor output) {
  const xnn_unary_params none{};
  EPFORGE_XNN(xnn_define_unary, get(), kind, &none, input, output, 0);
}

void Subgraph::Binary(xnn_binary_operator kind, Tensor a, Tensor b, Tensor output, Epilogue clamp) {
  const xnn_binary_params bounds{clamp.low, clamp.high};
  EPFORGE_XNN(xnn_define_binary, get(), kind, clamp.Clamps() ? &bounds : nullptr, a, b, output, 0);
}

void Subgraph::Transpose(Tensor input, Tensor output, const Shape& order) {
  EPFORGE_XNN(xnn_define_static_transpose, get(), order.size(), SizesOf(order).data(), input,
              output, 0);
}

void Subgraph::Reuse(const void* kernel, const Packed& packed) { cache_->Reuse(kernel, packed); }

Runtime Subgraph::Compile(Threads& threads) && {
  Runtime runtime(std::move(cache_), std::move(values_));
  xnn_runtime_t handle = nullptr;
  EPFORGE_XNN(xnn_create_runtime_v4, get(), runtime.cache_.get(), runtime.workspace_.get(),
              reinterpret_cast<pthreadpool_t>(&threads), 0, &handle);
  runtime.handle_.reset(handle);
  EPFORGE_XNN(xnn_reshape_runtime, handle);
  return runtime;
}

Packed Subgraph::Pack() {
  xnn_runtime_t handle = nullptr;
  EPFORGE_XNN(xnn_create_runtime_v3, get(), cache_.get(), nullptr, 0, &handle);
  xnn_delete_runtime(handle);
  return cache_->TakeLast();
}

PackedForm Subgraph::Measure() {
  PackedForm form;
  cache_->OnlyMeasure(form);
  // It fails when it is denied the room, which is before it reads any weight.
  xnn_runtime_t handle = nullptr;
  xnn_create_runtime_v3(get(), cache_.get(), nullptr, 0, &handle);
  xnn_delete_runtime(handle);
  return form;
}

}  // namespace epforge::xnnpack
