#include "ops/filters.h"

#include <algorithm>
#include <cstring>

namespace epforge::cuda {

bool IsChannelsLastAlready(const Shape& filters) {
  return filters[1] == 1 || ElementCount(filters, 2, filters.size()) == 1;
}

View ChannelsLastView(const Shape& filters) {
  View view = View::Whole(filters);
  for (Shape* entries : {&view.shape, &view.strides}) {
    std::rotate(entries->begin() + 1, entries->begin() + 2, entries->end());
  }
  return view;
}

std::optional<Packing> PackingOfFilters(const Graph& graph, const Op& op) {
  if (op.inputs.size() < 2 || !graph.ContentOf(op.inputs[1])) return {};
  return SavedPackingOfFilters(graph, op);
}

std::optional<Packing> SavedPackingOfFilters(const Graph& graph, const Op& op) {
  if (op.kind != OpKind::kConv && op.kind != OpKind::kConvTranspose) return {};
  const ValueId filters = op.inputs[1];
  if (graph.CountOf(filters) == 0 || graph.RankOf(filters) < 3u ||
      IsChannelsLastAlready(graph.ShapeOf(filters))) {
    return {};
  }
  return Packing{1, "channels last"};
}

int64_t PackFilters(const Graph& graph, const Op& op, const Kernels::Keep& keep) {
  const ValueId id = op.inputs[1];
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
  return reinterpret_cast<intptr_t>(keep(result.data(), result.size()));
}

}  // namespace epforge::cuda
