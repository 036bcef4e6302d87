// The part of ONNXIFI 1.0 that this layer uses, with its extension functions. A test compares it
// with ONNX 1.12's headers.
#pragma once

#include <cstddef>
#include <cstdint>

using onnxBackendID = void*;
using onnxBackend = void*;
using onnxGraph = void*;
using onnxEvent = void*;
using onnxStatus = int32_t;
using onnxEventState = int32_t;
using onnxBackendInfo = int32_t;
using onnxExtensionFunctionPointer = onnxStatus (*)();

enum : onnxStatus {
  ONNXIFI_STATUS_SUCCESS = 0,
  ONNXIFI_STATUS_FALLBACK,

  ONNXIFI_STATUS_INVALID_ID = 0x101,
  ONNXIFI_STATUS_INVALID_SIZE,
  ONNXIFI_STATUS_INVALID_POINTER,
  ONNXIFI_STATUS_INVALID_PROTOBUF,
  ONNXIFI_STATUS_INVALID_MODEL,
  ONNXIFI_STATUS_INVALID_BACKEND,
  ONNXIFI_STATUS_INVALID_GRAPH,
  ONNXIFI_STATUS_INVALID_EVENT,
  ONNXIFI_STATUS_INVALID_STATE,
  ONNXIFI_STATUS_INVALID_NAME,
  ONNXIFI_STATUS_INVALID_SHAPE,
  ONNXIFI_STATUS_INVALID_DATATYPE,
  ONNXIFI_STATUS_INVALID_MEMORY_TYPE,
  ONNXIFI_STATUS_INVALID_MEMORY_LOCATION,
  ONNXIFI_STATUS_INVALID_FENCE_TYPE,
  ONNXIFI_STATUS_INVALID_PROPERTY,

  ONNXIFI_STATUS_UNSUPPORTED_TAG = 0x201,
  ONNXIFI_STATUS_UNSUPPORTED_VERSION,
  ONNXIFI_STATUS_UNSUPPORTED_OPERATOR,
  ONNXIFI_STATUS_UNSUPPORTED_ATTRIBUTE,
  ONNXIFI_STATUS_UNSUPPORTED_SHAPE,
  ONNXIFI_STATUS_UNSUPPORTED_DATATYPE,
  ONNXIFI_STATUS_UNSUPPORTED_MEMORY_TYPE,
  ONNXIFI_STATUS_UNSUPPORTED_FENCE_TYPE,
  ONNXIFI_STATUS_UNSUPPORTED_PROPERTY,

  ONNXIFI_STATUS_UNIDENTIFIED_NAME = 0x301,
  ONNXIFI_STATUS_MISMATCHING_SHAPE,
  ONNXIFI_STATUS_MISMATCHING_DATATYPE,

  ONNXIFI_STATUS_NO_SYSTEM_MEMORY = 0x401,
  ONNXIFI_STATUS_NO_DEVICE_MEMORY,
  ONNXIFI_STATUS_NO_SYSTEM_RESOURCES,
  ONNXIFI_STATUS_NO_DEVICE_RESOURCES,
  ONNXIFI_STATUS_BACKEND_UNAVAILABLE,
  ONNXIFI_STATUS_INTERNAL_ERROR,
};

enum : onnxEventState {
  ONNXIFI_EVENT_STATE_INVALID = 0,
  ONNXIFI_EVENT_STATE_NONSIGNALLED = 0x16BD,
  ONNXIFI_EVENT_STATE_SIGNALLED = 0x3395,
};

// The keys that every backend must answer.
enum : onnxBackendInfo {
  ONNXIFI_BACKEND_ONNXIFI_VERSION = 0,
  ONNXIFI_BACKEND_NAME,
  ONNXIFI_BACKEND_VENDOR,
  ONNXIFI_BACKEND_VERSION,
  ONNXIFI_BACKEND_EXTENSIONS,
  ONNXIFI_BACKEND_DEVICE,
  ONNXIFI_BACKEND_DEVICE_TYPE,
  ONNXIFI_BACKEND_ONNX_IR_VERSION,
  ONNXIFI_BACKEND_OPSET_VERSION,

  ONNXIFI_BACKEND_CAPABILITIES = 10,
  ONNXIFI_BACKEND_INIT_PROPERTIES,
  ONNXIFI_BACKEND_MEMORY_TYPES,
  ONNXIFI_BACKEND_GRAPH_INIT_PROPERTIES,
  ONNXIFI_BACKEND_SYNCHRONIZATION_TYPES,

  ONNXIFI_BACKEND_MEMORY_SIZE = 20,
  ONNXIFI_BACKEND_MAX_GRAPH_SIZE,
  ONNXIFI_BACKEND_MAX_GRAPH_COUNT,
};

enum : uint64_t {
  ONNXIFI_DEVICE_TYPE_NPU = 1,
  ONNXIFI_DEVICE_TYPE_GPU = 4,
  ONNXIFI_DEVICE_TYPE_CPU = 8,

  ONNXIFI_CAPABILITY_THREAD_SAFE = 1,
  ONNXIFI_CAPABILITY_SYMBOLIC_BATCH_SIZE = 2,
  ONNXIFI_CAPABILITY_SYMBOLIC_SIZE_TENSORS = 4,

  ONNXIFI_MEMORY_TYPE_CPU = 0,
  ONNXIFI_MEMORY_TYPE_CUDA_BUFFER = 1,
  ONNXIFI_MEMORY_TYPE_OPENCL_BUFFER = 2,
  ONNXIFI_MEMORY_TYPE_OPENGLES_TEXTURE_2D = 4,
  ONNXIFI_MEMORY_TYPE_D3D_RESOURCE = 8,

  ONNXIFI_SYNCHRONIZATION_EVENT = 0,
  ONNXIFI_SYNCHRONIZATION_IMPLICIT = 2,

  ONNXIFI_GRAPH_PROPERTY_NONE = 0,
  ONNXIFI_BACKEND_PROPERTY_NONE = 0,
  ONNXIFI_BACKEND_PROPERTY_OPTIMIZATION = 1,
  ONNXIFI_BACKEND_PROPERTY_LOG_LEVEL = 2,

  // The first or the last of those properties' values.
  ONNXIFI_OPTIMIZATION_LOW_DELAY = 3,
  ONNXIFI_LOG_LEVEL_DEBUG = 1,
  ONNXIFI_LOG_LEVEL_ERROR = 4,
};

enum : int32_t {
  ONNXIFI_TAG_TENSOR_DESCRIPTOR_V1 = 0x43DFBF69,
  ONNXIFI_TAG_MEMORY_FENCE_V1 = 0x23E08AAB,
};

struct onnxTensorDescriptorV1 {
  int32_t tag;
  const char* name;
  // One of ONNX's element types.
  uint64_t dataType;
  uint64_t memoryType;
  uint32_t dimensions;
  const uint64_t* shape;
  uint64_t buffer;
};

struct onnxMemoryFenceV1 {
  int32_t tag;
  uint64_t type;
  onnxEvent event;
};

#pragma GCC visibility push(default)
extern "C" {

onnxStatus onnxGetBackendIDs(onnxBackendID* ids, size_t* count);
onnxStatus onnxReleaseBackendID(onnxBackendID id);
onnxStatus onnxGetBackendInfo(onnxBackendID id, onnxBackendInfo key, void* value, size_t* size);
onnxStatus onnxGetBackendCompatibility(onnxBackendID id, size_t model_size, const void* model);
onnxStatus onnxInitBackend(onnxBackendID id, const uint64_t* properties, onnxBackend* backend);
onnxStatus onnxReleaseBackend(onnxBackend backend);

onnxStatus onnxInitEvent(onnxBackend backend, onnxEvent* event);
onnxStatus onnxSignalEvent(onnxEvent event);
onnxStatus onnxGetEventState(onnxEvent event, onnxEventState* state);
onnxStatus onnxWaitEvent(onnxEvent event);
onnxStatus onnxReleaseEvent(onnxEvent event);

onnxStatus onnxInitGraph(onnxBackend backend, const uint64_t* properties, size_t model_size,
                         const void* model, uint32_t weight_count,
                         const onnxTensorDescriptorV1* weights, onnxGraph* graph);
onnxStatus onnxSetGraphIO(onnxGraph graph, uint32_t input_count,
                          const onnxTensorDescriptorV1* inputs, uint32_t output_count,
                          const onnxTensorDescriptorV1* outputs);
onnxStatus onnxRunGraph(onnxGraph graph, const onnxMemoryFenceV1* ready, onnxMemoryFenceV1* done);
onnxStatus onnxReleaseGraph(onnxGraph graph);

onnxStatus onnxGetExtensionFunctionAddress(onnxBackendID id, const char* name,
                                           onnxExtensionFunctionPointer* function);
onnxStatus onnxSetIOAndRunGraph(onnxGraph graph, uint32_t input_count,
                                const onnxTensorDescriptorV1* inputs, uint32_t output_count,
                                const onnxTensorDescriptorV1* outputs, onnxMemoryFenceV1* done);

}  // extern "C"
#pragma GCC visibility pop
