// ONNXIFI's functions: they check a host's handles and pointers, and pass on the rest.

#include <algorithm>

#include "onnxifi/graph.h"
#include "onnxifi/runtime.h"

// Generated from extensions.txt.
extern "C" void* GetFunctionEntryByName(const char* name);

namespace epforge::onnxifi {
namespace {

// The live objects of a kind. A handle is never followed, only looked up.
template <class T>
class Handles {
 public:
  Handles(onnxStatus invalid, const char* kind) : invalid_(invalid), kind_(kind) {}

  void* Add(std::shared_ptr<T> object) {
    const std::lock_guard lock(mutex_);
    return objects_.emplace(object.get(), object).first->first;
  }

  std::shared_ptr<T> Find(void* handle) {
    const std::lock_guard lock(mutex_);
    return Locate(handle)->second;
  }

  std::shared_ptr<T> Remove(void* handle) {
    const std::lock_guard lock(mutex_);
    return objects_.extract(Locate(handle)).mapped();
  }

 private:
  auto Locate(void* handle) {
    const auto found = objects_.find(handle);
    if (found == objects_.end()) Reject(invalid_, "the handle is not that of a live ", kind_);
    return found;
  }

  const onnxStatus invalid_;
  const char* const kind_;
  std::mutex mutex_;
  std::map<void*, std::shared_ptr<T>> objects_;
};

struct Backend {
  const OrtEpDevice* device;
  OrtLoggingLevel log_level = ORT_LOGGING_LEVEL_WARNING;
};

// Never destroyed: when the process ends, ORT may have gone before a graph that the host kept.
auto& backends = *new Handles<Backend>(ONNXIFI_STATUS_INVALID_BACKEND, "backend");
auto& events = *new Handles<Event>(ONNXIFI_STATUS_INVALID_EVENT, "event");
auto& graphs = *new Handles<Graph>(ONNXIFI_STATUS_INVALID_GRAPH, "graph");

// A result is null unless the call succeeds.
template <class T>
T& Cleared(T* result) {
  return *Required(result, "the result") = T{};
}

std::string_view ModelBytes(const void* model, size_t size) {
  Required(model, "the model");
  if (size == 0) Reject(ONNXIFI_STATUS_INVALID_SIZE, "the model's size is 0");
  return {static_cast<const char*>(model), size};
}

// Tells the size that is needed, and copies if there is room.
template <class Item, class Items>
onnxStatus Offer(const Items& items, Item* buffer, size_t* size) {
  const size_t room = buffer ? *size : 0;
  *size = items.size();
  if (!buffer || room < items.size()) return ONNXIFI_STATUS_FALLBACK;
  std::copy(items.begin(), items.end(), buffer);
  return ONNXIFI_STATUS_SUCCESS;
}

void SetProperty(Backend& backend, uint64_t key, const uint64_t* value) {
  bool valid = false;
  if (key == ONNXIFI_BACKEND_PROPERTY_OPTIMIZATION) {
    valid = *value <= ONNXIFI_OPTIMIZATION_LOW_DELAY;
  } else if (key == ONNXIFI_BACKEND_PROPERTY_LOG_LEVEL) {
    valid = *value >= ONNXIFI_LOG_LEVEL_DEBUG && *value <= ONNXIFI_LOG_LEVEL_ERROR;
    // ORT has the same levels, and counts from 0.
    if (valid) backend.log_level = static_cast<OrtLoggingLevel>(*value - ONNXIFI_LOG_LEVEL_DEBUG);
  } else {
    Reject(ONNXIFI_STATUS_UNSUPPORTED_PROPERTY, "the property ", key, " is not supported");
  }
  if (!valid) Reject(ONNXIFI_STATUS_INVALID_PROPERTY, "the property ", key, " cannot be ", *value);
}

void CheckFence(const onnxMemoryFenceV1* fence) {
  if (Required(fence, "a fence")->tag != ONNXIFI_TAG_MEMORY_FENCE_V1) {
    Reject(ONNXIFI_STATUS_UNSUPPORTED_TAG, "a fence has an unknown tag");
  }
  if (fence->type == ONNXIFI_SYNCHRONIZATION_EVENT) return;
  const bool known = fence->type == ONNXIFI_SYNCHRONIZATION_IMPLICIT;
  Reject(known ? ONNXIFI_STATUS_UNSUPPORTED_FENCE_TYPE : ONNXIFI_STATUS_INVALID_FENCE_TYPE,
         "a fence is not an event");
}

onnxEvent Start(Graph& graph, std::shared_ptr<const Graph::Locations> locations,
                std::shared_ptr<Event> ready) {
  const auto done = std::make_shared<Event>(/*made_by_host=*/false);
  graph.Start(std::move(locations), std::move(ready), done);
  return events.Add(done);
}

}  // namespace
}  // namespace epforge::onnxifi

using namespace epforge::onnxifi;

onnxStatus onnxGetBackendIDs(onnxBackendID* ids, size_t* count) {
  return StatusOf(__func__, [&] {
    Required(count, "the count");
    std::vector<onnxBackendID> all;
    for (const auto* device : LoadRuntime().devices)
      all.push_back(const_cast<OrtEpDevice*>(device));
    return Offer(all, ids, count);
  });
}

onnxStatus onnxReleaseBackendID(onnxBackendID id) {
  return StatusOf(__func__, [&] { DeviceOf(id); });
}

onnxStatus onnxGetBackendInfo(onnxBackendID id, onnxBackendInfo key, void* value, size_t* size) {
  return StatusOf(__func__, [&]() -> onnxStatus {
    const OrtEpDevice* device = DeviceOf(id);
    Required(size, "the size");
    const std::string answer = Describe(device, key);
    if (answer.empty()) return ONNXIFI_STATUS_UNSUPPORTED_ATTRIBUTE;
    return Offer(answer, static_cast<char*>(value), size);
  });
}

onnxStatus onnxGetBackendCompatibility(onnxBackendID id, size_t model_size, const void* model) {
  return StatusOf(__func__, [&] {
    const OrtEpDevice* device = DeviceOf(id);
    return Compatibility(device, ModelBytes(model, model_size));
  });
}

onnxStatus onnxInitBackend(onnxBackendID id, const uint64_t* properties, onnxBackend* backend) {
  return StatusOf(__func__, [&] {
    onnxBackend& result = Cleared(backend);
    Backend settings{DeviceOf(id)};
    for (; properties && *properties != ONNXIFI_BACKEND_PROPERTY_NONE; properties += 2) {
      SetProperty(settings, *properties, properties + 1);
    }
    result = backends.Add(std::make_shared<Backend>(settings));
  });
}

onnxStatus onnxReleaseBackend(onnxBackend backend) {
  return StatusOf(__func__, [&] { backends.Remove(backend); });
}

onnxStatus onnxInitEvent(onnxBackend backend, onnxEvent* event) {
  return StatusOf(__func__, [&] {
    onnxEvent& result = Cleared(event);
    backends.Find(backend);
    result = events.Add(std::make_shared<Event>(/*made_by_host=*/true));
  });
}

onnxStatus onnxSignalEvent(onnxEvent event) {
  return StatusOf(__func__, [&] {
    if (events.Find(event)->Signal(ONNXIFI_STATUS_SUCCESS)) return;
    Reject(ONNXIFI_STATUS_INVALID_STATE, "the event was signalled before");
  });
}

onnxStatus onnxGetEventState(onnxEvent event, onnxEventState* state) {
  return StatusOf(__func__, [&]() -> onnxStatus {
    onnxEventState& result = Cleared(state);
    const std::shared_ptr<Event> found = events.Find(event);
    const bool signalled = found->IsSignalled();
    if (signalled && found->Wait() != ONNXIFI_STATUS_SUCCESS) return found->Wait();
    result = signalled ? ONNXIFI_EVENT_STATE_SIGNALLED : ONNXIFI_EVENT_STATE_NONSIGNALLED;
    return ONNXIFI_STATUS_SUCCESS;
  });
}

onnxStatus onnxWaitEvent(onnxEvent event) {
  return StatusOf(__func__, [&] { return events.Find(event)->Wait(); });
}

onnxStatus onnxReleaseEvent(onnxEvent event) {
  return StatusOf(__func__, [&] {
    const std::shared_ptr<Event> released = events.Remove(event);
    // Nothing can signal it now, and a run that waits for it would never end.
    if (released->made_by_host) released->Signal(ONNXIFI_STATUS_INVALID_EVENT);
  });
}

onnxStatus onnxInitGraph(onnxBackend backend, const uint64_t* properties, size_t model_size,
                         const void* model, uint32_t weight_count,
                         const onnxTensorDescriptorV1* weights, onnxGraph* graph) {
  return StatusOf(__func__, [&] {
    onnxGraph& result = Cleared(graph);
    const Backend settings = *backends.Find(backend);
    if (properties && *properties != ONNXIFI_GRAPH_PROPERTY_NONE) {
      Reject(ONNXIFI_STATUS_UNSUPPORTED_PROPERTY, "a graph takes no property");
    }
    const std::string_view bytes = ModelBytes(model, model_size);
    const auto made = std::make_shared<Graph>(
        settings.device, WithWeights(bytes, ReadDescriptors(weight_count, weights)),
        settings.log_level);
    result = graphs.Add(made);
    return made->support();
  });
}

onnxStatus onnxSetGraphIO(onnxGraph graph, uint32_t input_count,
                          const onnxTensorDescriptorV1* inputs, uint32_t output_count,
                          const onnxTensorDescriptorV1* outputs) {
  return StatusOf(__func__,
                  [&] { graphs.Find(graph)->Bind(input_count, inputs, output_count, outputs); });
}

onnxStatus onnxRunGraph(onnxGraph graph, const onnxMemoryFenceV1* ready, onnxMemoryFenceV1* done) {
  return StatusOf(__func__, [&] {
    const std::shared_ptr<Graph> found = graphs.Find(graph);
    CheckFence(ready);
    CheckFence(done);
    std::shared_ptr<Event> event = events.Find(ready->event);
    done->event = Start(*found, found->Bound(), std::move(event));
  });
}

onnxStatus onnxReleaseGraph(onnxGraph graph) {
  return StatusOf(__func__, [&] { graphs.Remove(graph); });
}

onnxStatus onnxGetExtensionFunctionAddress(onnxBackendID id, const char* name,
                                           onnxExtensionFunctionPointer* function) {
  return StatusOf(__func__, [&] {
    onnxExtensionFunctionPointer& result = Cleared(function);
    Required(name, "the name");
    DeviceOf(id);
    result = reinterpret_cast<onnxExtensionFunctionPointer>(GetFunctionEntryByName(name));
    return result ? ONNXIFI_STATUS_SUCCESS : ONNXIFI_STATUS_UNIDENTIFIED_NAME;
  });
}

onnxStatus onnxSetIOAndRunGraph(onnxGraph graph, uint32_t input_count,
                                const onnxTensorDescriptorV1* inputs, uint32_t output_count,
                                const onnxTensorDescriptorV1* outputs, onnxMemoryFenceV1* done) {
  return StatusOf(__func__, [&] {
    const std::shared_ptr<Graph> found = graphs.Find(graph);
    CheckFence(done);
    done->event = Start(*found, found->Bind(input_count, inputs, output_count, outputs), nullptr);
  });
}
