// Graphs that run in the background, between two events.
#pragma once

#include <condition_variable>
#include <future>
#include <list>
#include <mutex>

#include "onnxifi/model.h"
#include "onnxifi/session.h"

namespace epforge::onnxifi {

// It is signalled once, with the status of what it stood for.
class Event {
 public:
  explicit Event(bool made_by_host) : made_by_host(made_by_host) {}

  // False if it was signalled before.
  bool Signal(onnxStatus status);
  bool IsSignalled() const;
  onnxStatus Wait() const;

  const bool made_by_host;

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable signalled_;
  std::optional<onnxStatus> status_;
};

class Graph {
 public:
  struct Locations {
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;
  };

  Graph(const OrtEpDevice* device, Model model, OrtLoggingLevel log_level);

  onnxStatus support() const { return session_.support(); }

  // Sets the locations of later runs. After a failure there are none.
  std::shared_ptr<const Locations> Bind(uint32_t input_count, const onnxTensorDescriptorV1* inputs,
                                        uint32_t output_count,
                                        const onnxTensorDescriptorV1* outputs);
  std::shared_ptr<const Locations> Bound() const;

  // Runs once `ready`, if there is one, is signalled. Then signals `done`.
  void Start(std::shared_ptr<const Locations> locations, std::shared_ptr<Event> ready,
             std::shared_ptr<Event> done);

 private:
  const Session session_;
  const std::vector<Declaration> inputs_;
  const std::vector<Declaration> outputs_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Locations> locations_;
  // Last, because destroying one waits for its run, which uses the rest.
  std::list<std::future<void>> runs_;
};

}  // namespace epforge::onnxifi
