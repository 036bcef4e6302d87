#include "onnxifi/graph.h"

namespace epforge::onnxifi {
namespace {

std::vector<Tensor> ReadAll(uint32_t count, const onnxTensorDescriptorV1* descriptors,
                            const std::vector<Declaration>& declarations, Symbols& symbols) {
  std::vector<Tensor> tensors = ReadDescriptors(count, descriptors);
  for (const Declaration& left : Match(tensors, declarations, symbols)) {
    Reject(ONNXIFI_STATUS_UNIDENTIFIED_NAME, left.name, " has no descriptor");
  }
  return tensors;
}

}  // namespace

bool Event::Signal(onnxStatus status) {
  const std::lock_guard lock(mutex_);
  if (status_) return false;
  status_ = status;
  signalled_.notify_all();
  return true;
}

bool Event::IsSignalled() const {
  const std::lock_guard lock(mutex_);
  return status_.has_value();
}

onnxStatus Event::Wait() const {
  std::unique_lock lock(mutex_);
  signalled_.wait(lock, [&] { return status_.has_value(); });
  return *status_;
}

Graph::Graph(const OrtEpDevice* device, Model model, OrtLoggingLevel log_level)
    : session_(device, model.bytes, log_level),
      inputs_(std::move(model.inputs)),
      outputs_(std::move(model.outputs)) {}

std::shared_ptr<const Graph::Locations> Graph::Bind(uint32_t input_count,
                                                    const onnxTensorDescriptorV1* inputs,
                                                    uint32_t output_count,
                                                    const onnxTensorDescriptorV1* outputs) {
  const std::lock_guard lock(mutex_);
  locations_ = nullptr;
  Required(outputs, "the outputs' descriptors");
  Symbols symbols;
  Locations locations{ReadAll(input_count, inputs, inputs_, symbols),
                      ReadAll(output_count, outputs, outputs_, symbols)};
  return locations_ = std::make_shared<Locations>(std::move(locations));
}

std::shared_ptr<const Graph::Locations> Graph::Bound() const {
  const std::lock_guard lock(mutex_);
  if (!locations_) Reject(ONNXIFI_STATUS_UNIDENTIFIED_NAME, "no onnxSetGraphIO is in effect");
  return locations_;
}

void Graph::Start(std::shared_ptr<const Locations> locations, std::shared_ptr<Event> ready,
                  std::shared_ptr<Event> done) {
  const std::lock_guard lock(mutex_);
  runs_.remove_if([](const std::future<void>& run) {
    return run.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  const auto run = [this, locations, ready, done] {
    done->Signal(StatusOf("a run", [&] {
      if (const onnxStatus earlier = ready ? ready->Wait() : ONNXIFI_STATUS_SUCCESS) {
        Reject(earlier, "the event that it waited for was released, or stood for a failed run");
      }
      session_.Run(locations->inputs, locations->outputs);
    }));
  };
  // A thread for each, because a host may signal its runs' events in any order.
  runs_.push_back(std::async(std::launch::async, run));
}

}  // namespace epforge::onnxifi
