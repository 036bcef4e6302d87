#include "exec/launches.h"

#include <algorithm>

#include "exec/timing.h"
#include "graph/text.h"
#include "graph/view.h"
#include "ops/axes.h"
#include "ops/cache.h"
#include "ops/definition.h"

namespace epforge {
namespace {

void RunTimed(PreparedKernel& kernel, const Op& op, const Step& step, Stream& stream,
              Timekeeper& keeper) {
  stream.Synchronize();
  const Clock::time_point start = Clock::now();
  kernel.Run(step);
  stream.Synchronize();
  keeper.Add({op, start, Clock::now(), kernel.LastCalls(), kernel.Choice()});
}

}  // namespace

Launches::Launches(const Session& session, const Graph& graph, const Variability& variability)
    : graph_(graph), variability_(variability) {
  // Numbers that no extent has stand for the lengths, so equal texts are equal in every run.
  Shape symbols(variability.length_count);
  for (size_t i = 0; i < symbols.size(); ++i) symbols[i] = kMaxExtent + i;
  std::unordered_map<std::string, size_t> varying;
  for (const Op& op : graph.ops) {
    if (Is(op, kAliases)) continue;
    Launch& launch = all_.emplace_back(Launch{&op, false});
    // A kernel on the host can check its indices itself.
    if (session.storage->IsOnDevice() && Is(op, kHasIndices)) {
      const std::optional<size_t> argument = ArgumentOf(op.inputs[1]);
      const bool is_checked =
          argument ? variability.checked[*argument] : graph.values[op.inputs[1]].host != nullptr;
      launch.reports_indices = !is_checked || variability.StretchOf(op.inputs[0]).Varies();
    }
    index_checks_ += launch.reports_indices;
    if (Is(op, kHasSpans)) with_spans_.push_back(&op);
    if (!variability.Varies(op)) continue;
    const std::string text = Text(Print(Isolated(launch, symbols).graph), launch.reports_indices);
    launch.first_alike = varying.emplace(text, all_.size() - 1).first->second;
  }
}

std::optional<size_t> Launches::ArgumentOf(ValueId id) const {
  const auto first = graph_.inputs.end() - variability_.checked.size();
  const auto found = std::find(first, graph_.inputs.end(), id);
  return found == graph_.inputs.end() ? std::nullopt : std::optional<size_t>(found - first);
}

const HostTensor* Launches::SpansOf(const Op& op, const Variation& variation) const {
  if (!Is(op, kHasSpans)) return nullptr;
  const std::optional<size_t> argument = ArgumentOf(op.inputs.back());
  return argument ? variation.arguments[*argument].get() : &graph_.HostOf(op.inputs.back());
}

uint64_t Launches::BucketsOf(const Variation& variation) const {
  constexpr uint64_t kLargePrime = 0x100000001b3;
  uint64_t buckets = 0;
  for (const Op* op : with_spans_) {
    buckets = buckets * kLargePrime + BucketOf(LongestOf(*SpansOf(*op, variation)));
  }
  return buckets;
}

// Without all that tells it from an equal operation. Its inputs are numbered first.
Operation Launches::Isolated(const Launch& launch, const Shape& lengths) const {
  const Op& op = *launch.op;
  const auto shape_of = [&](ValueId id) {
    return variability_.StretchOf(id).Of(graph_.ShapeOf(id), lengths);
  };
  Graph alone;
  alone.values.reserve(op.inputs.size() + op.OutputCount());
  Op& copy = alone.ops.emplace_back(op);
  copy.node.clear();
  copy.last_node.clear();
  copy.small = false;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    const Value& value = graph_.values[op.inputs[i]];
    const bool shows = value.host && value.host->count() == 1 && !op.packed.Has(i);
    copy.inputs[i] =
        alone.AddValue({value.type, shape_of(op.inputs[i]), false, shows ? value.host : nullptr});
  }
  for (size_t i = 0; i < op.OutputCount(); ++i) {
    copy.Output(i) = alone.AddValue(graph_.TypeOf(op.Output(i)), shape_of(op.Output(i)));
  }
  if (op.quantized && op.packed.count > 0) {
    QuantizedForm form{{}, op.quantized->output, op.quantized->dynamic};
    for (size_t i = 0; i < op.quantized->inputs.size(); ++i) {
      form.inputs.push_back(op.packed.Has(i) ? std::nullopt : op.quantized->inputs[i]);
    }
    copy.quantized = std::make_shared<QuantizedForm>(std::move(form));
  }
  return {std::move(alone), launch.reports_indices};
}

void Launches::Prepare(Context& context, PreparedPlan& prepared, const Shape& lengths,
                       std::atomic<size_t>& held_bytes) const {
  if (prepared.kernels.size() == all_.size() && prepared.lengths == lengths) return;
  prepared.lengths.clear();
  prepared.kernels.reserve(all_.size());
  for (size_t i = 0; i < all_.size(); ++i) {
    const Launch& launch = all_[i];
    const bool is_new = i == prepared.kernels.size();
    if (!is_new && launch.first_alike == kSteady) continue;
    size_t bytes = 0;
    std::shared_ptr<CachedKernel> kernel =
        launch.first_alike < i
            ? prepared.kernels[launch.first_alike]
            : Naming(
                  launch.op->node,
                  [&] { return context.Prepare(Isolated(launch, lengths), bytes); });
    if (is_new) {
      prepared.kernels.emplace_back();
      held_bytes += bytes;
    }
    prepared.kernels[i] = std::move(kernel);
  }
  prepared.lengths = lengths;
}

void Launches::Tune(Context& context, const PreparedPlan& prepared, const Workers& workers) const {
  for (size_t i = 0; i < all_.size(); ++i) {
    if (all_[i].first_alike != kSteady) continue;
    Naming(all_[i].op->node, [&] { context.Tune(*prepared.kernels[i]->kernel, workers); });
  }
}

void Launches::Run(Context& context, const PreparedPlan& prepared, const Placement& placement,
                   const Variation& variation, Step step) const {
  Timekeeper* const keeper = Timing::Keeper();
  char* bounds = static_cast<char*>(step.index_bounds);
  for (size_t i = 0; i < all_.size(); ++i) {
    const Launch& launch = all_[i];
    const Op& op = *launch.op;
    context.operands.clear();
    for (size_t k = 0; k < op.inputs.size(); ++k) {
      const ValueId owner = placement.OwnerOf(op.inputs[k]);
      context.operands.push_back(op.packed.Has(k) ? nullptr : context.addresses[owner]);
    }
    for (size_t k = 0; k < op.OutputCount(); ++k) {
      context.operands.push_back(context.addresses[op.Output(k)]);
    }
    step.index_bounds = launch.reports_indices ? bounds : nullptr;
    if (launch.reports_indices) bounds += kIndexCheckBytes;
    step.spans = SpansOf(op, variation);
    // The first run takes the scratch memory that the longest will need.
    const bool reserves = launch.first_alike != kSteady && !prepared.has_run;
    context.scratch().BeginOperation(reserves ? variability_.headroom : 1);
    PreparedKernel& kernel = *prepared.kernels[i]->kernel;
    Naming(op.node, [&] {
      keeper ? RunTimed(kernel, op, step, context.stream(), *keeper) : kernel.Run(step);
    });
  }
}

void Launches::CheckIndices(const char* bounds, const Shape& lengths) const {
  if (index_checks_ == 0) return;
  const char* bound = bounds;
  for (const Launch& launch : all_) {
    if (!launch.reports_indices) continue;
    const Op& op = *launch.op;
    const Shape data =
        variability_.StretchOf(op.inputs[0]).Of(graph_.ShapeOf(op.inputs[0]), lengths);
    for (int side = 0; side < 2; ++side, bound += kIndexBoundStride) {
      const int64_t index = HostTensor(graph_.TypeOf(op.inputs[1]), {}, bound).Get(0);
      Naming(op.node, [&] { NormalizeIndex(index, data[op.As<Axis>().axis]); });
    }
  }
}

}  // namespace epforge
