#include "device/device_backend.h"

#include <cstring>

#include "device/plan.h"
#include "graph/view.h"
#include "passes/memory.h"

namespace epforge {
namespace {

class DeviceWeights final : public Weights {
 public:
  DeviceWeights(std::shared_ptr<DeviceSession> session, const Graph& graph)
      : session_(std::move(session)), weights_(UploadConstants(graph, *session_)) {
    session_->weight_blocks.push_back(std::move(weights_.block));
    for (size_t id = 0; id < graph.values.size(); ++id) {
      const int weight = graph.values[id].weight;
      if (weight == kNoWeight || !weights_.addresses[id]) continue;
      session_->weights.try_emplace({weight, weights_.channels_last[id]}, weights_.addresses[id]);
    }
  }

  std::unique_ptr<Plan> Prepare(std::shared_ptr<const Graph> graph) override {
    auto rewritten = std::make_shared<Graph>(*graph);
    session_->kernels->Rewrite(*rewritten);
    return CreateDevicePlan(*session_, weights_, std::move(rewritten));
  }

 private:
  const std::shared_ptr<DeviceSession> session_;
  Constants weights_;
};

class DeviceBackend final : public Backend {
 public:
  explicit DeviceBackend(std::shared_ptr<DeviceSession> session) : session_(std::move(session)) {}

  void Check(const Graph& graph, const Op& op) const override {
    if (op.kind != OpKind::kReshape) session_->kernels->Check(graph, op);
  }

  std::unique_ptr<Weights> Load(const Graph& graph) override {
    return std::make_unique<DeviceWeights>(session_, graph);
  }

 private:
  const std::shared_ptr<DeviceSession> session_;
};

std::vector<char> WithChannelsLast(const Graph& graph, ValueId id) {
  const Shape shape = AroundAxis(graph.ShapeOf(id), 1);
  const size_t width = SizeOf(graph.TypeOf(id));
  const char* source = static_cast<const char*>(graph.ContentOf(id));
  std::vector<char> result(graph.BytesOf(id));
  for (int64_t outer = 0; outer < shape[0]; ++outer) {
    for (int64_t channel = 0; channel < shape[1]; ++channel) {
      for (int64_t inner = 0; inner < shape[2]; ++inner, source += width) {
        std::memcpy(&result[((outer * shape[2] + inner) * shape[1] + channel) * width], source,
                    width);
      }
    }
  }
  return result;
}

}  // namespace

Constants UploadConstants(const Graph& graph, DeviceSession& session, const Constants& earlier) {
  Constants constants{nullptr, earlier.addresses, earlier.channels_last};
  constants.addresses.resize(graph.values.size());
  constants.channels_last.resize(graph.values.size());
  std::vector<bool> read_as_is(graph.values.size());
  std::vector<bool> read_channels_last(graph.values.size());
  for (ValueId id : graph.outputs) read_as_is[id] = true;
  for (const Op& op : graph.ops) {
    for (size_t i = 0; i < op.inputs.size() && !op.on_host; ++i) {
      const bool reordered =
          i == 1 && graph.RankOf(op.inputs[i]) > 2u && session.kernels->TakesWeightChannelsLast(op);
      (reordered ? read_channels_last : read_as_is)[op.inputs[i]] = true;
    }
  }
  std::vector<ValueId> uploads;
  size_t bytes = 0;
  for (size_t id = 0; id < graph.values.size(); ++id) {
    const bool read = read_as_is[id] || read_channels_last[id];
    if (!read || !graph.ContentOf(id) || constants.addresses[id]) continue;
    constants.channels_last[id] = !read_as_is[id];
    const auto held = session.weights.find({graph.values[id].weight, !read_as_is[id]});
    if (held != session.weights.end()) {
      constants.addresses[id] = held->second;
      continue;
    }
    uploads.push_back(id);
    bytes += Footprint(graph.BytesOf(id));
  }
  if (bytes == 0) return constants;

  Budget& budget = session.budget;
  const auto binding = budget.pool().runtime().Bind();
  constants.block = budget.Allocate(bytes);
  char* next = constants.block.get();
  for (ValueId id : uploads) {
    const auto reordered = read_as_is[id] ? std::vector<char>() : WithChannelsLast(graph, id);
    const void* content = read_as_is[id] ? graph.ContentOf(id) : reordered.data();
    budget.pool().Copy({next, true}, {const_cast<void*>(content), false}, graph.BytesOf(id));
    constants.addresses[id] = next;
    next += Footprint(graph.BytesOf(id));
  }
  return constants;
}

std::unique_ptr<Backend> CreateDeviceBackend(std::shared_ptr<Pool> pool,
                                             std::unique_ptr<Kernels> kernels,
                                             DeviceSettings settings) {
  return std::make_unique<DeviceBackend>(std::make_shared<DeviceSession>(
      std::move(pool), std::move(kernels), settings.memory_limit, settings.capture));
}

}  // namespace epforge
