#include "tuning/trial.h"

#include <cmath>

#include "graph/log.h"

namespace epforge::cuda {
namespace {

// In one measurement, so that a short kernel outweighs the events and the graph's own start.
constexpr int kRepeats = 4;
// The least counts, since a disturbance only ever adds time.
constexpr int kRounds = 3;
constexpr float kHopeless = 2;

// Another order of a sum stays well within these. Operands in TF32, or sums in float16, do not.
float ToleranceOf(DataType type, bool tf32) {
  if (type == DataType::kFloat16) return 0x1p-8f;
  return tf32 ? 0x1p-7f : 0x1p-14f;
}

// That of the second input, which makes the sums of its products about 1 in size.
float AmplitudeOfWeights(const Graph& graph, const Op& op) {
  const double weights = graph.CountOf(op.inputs[1]);
  const Shape& x = graph.ShapeOf(op.inputs[0]);
  double terms = x.back();
  double factor = 1;
  if (op.kind == OpKind::kAttention) {
    if (op.As<Attending>().interleaved) return 1;
    factor = op.As<Attending>().scale;
  } else if (op.kind == OpKind::kGemm) {
    factor = op.As<GemmForm>().alpha;
    if (op.As<GemmForm>().transpose_a) terms = x[0];
  } else if (op.kind != OpKind::kMatMul) {
    terms = weights / graph.ShapeOf(op.output).back();
  }
  const double amplitude = 3 / std::sqrt(terms) / std::fabs(factor);
  return std::isnormal(amplitude) ? std::min(amplitude, 1024.0) : 1;
}

auto CreateEvent() {
  return CreateOwned("cuEventCreate", Nvidia().cuEventCreate, Nvidia().cuEventDestroy,
                     CU_EVENT_DEFAULT);
}

}  // namespace

Trial::Trial(const Operation& original, CudaStream& stream, Scratch& memory, const Workers& workers)
    : operation_(original),
      stream_(stream),
      start_(CreateEvent()),
      end_(CreateEvent()),
      step_{addresses_, memory, nullptr, workers} {
  const Graph& graph = operation_.graph;
  Op& op = operation_.graph.ops[0];
  std::vector<size_t> offsets{0};
  const auto add = [&](size_t bytes) {
    offsets.push_back(offsets.back() + kMemoryRules.Footprint(bytes));
  };
  for (size_t id = 0; id < graph.values.size(); ++id) add(graph.BytesOf(id));
  add(graph.BytesOf(op.output));
  char* const block = static_cast<char*>(memory.Take(offsets.back() + 1));
  for (size_t id = 0; id < graph.values.size(); ++id) addresses_.push_back(block + offsets[id]);
  result_ = addresses_[op.output];
  expected_ = block + offsets.end()[-2];
  verdict_ = block + offsets.back();
  if (op.packed.count > 0) op.packed.handle = reinterpret_cast<intptr_t>(addresses_[op.inputs[1]]);
}

Trial::~Trial() {
  LoggingFailure([&] { stream_.Synchronize(); });
}

Addresses Trial::AddressesFor(const Program& program) {
  return {step_, step_.scratch.Workspace(program.temporary_bytes)};
}

void Trial::Fill(void* tensor, DataType type, int64_t count, float amplitude, uint32_t seed) {
  Launcher l(operation_, stream_);
  l.RunThreads("Randomize", Suffix(type), count, Randomize{count, seed, amplitude, tensor},
               [](Randomize&, const Addresses&) {});
  l.program.Launch({step_, nullptr});
}

void Trial::FillInputs(Data data) {
  if (filled_ == data) return;
  filled_.reset();
  const Graph& graph = operation_.graph;
  const Op& op = operation_.op();
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    const ValueId id = op.inputs[i];
    const float plain = i == 1 ? AmplitudeOfWeights(graph, op) : 1;
    Fill(addresses_[id], graph.TypeOf(id), graph.CountOf(id),
         i == 0 && data == Data::kNan ? NAN : plain, i);
  }
  filled_ = data;
}

float Trial::Measure(const std::function<void()>& launches) {
  CALL_NVIDIA(cuEventRecord, start_.get(), stream_.handle());
  try {
    launches();
  } catch (...) {
    Nvidia().cuEventRecord(end_.get(), stream_.handle());
    throw;
  }
  CALL_NVIDIA(cuEventRecord, end_.get(), stream_.handle());
  stream_.Synchronize();
  float milliseconds = 0;
  CALL_NVIDIA(cuEventElapsedTime, &milliseconds, start_.get(), end_.get());
  return milliseconds;
}

std::optional<float> Trial::Time(const Program& program, float to_beat) {
  FillInputs(Data::kNumbers);
  const Addresses at = AddressesFor(program);
  // The first launch also loads the library's kernels, so its time says nothing.
  bool works = false;
  Measure([&] { works = program.Launch(at); });
  if (!works) return {};
  const auto repeat = [&] {
    for (int i = 0; i < kRepeats; ++i) program.Launch(at);
  };
  // A replay leaves out the host's share of each call, as the runs to come will.
  const std::unique_ptr<Capture> graph =
      stream_.settings().captures ? stream_.RecordGraph(repeat) : nullptr;
  float least = INFINITY;
  for (int round = 0; round < kRounds; ++round) {
    least = std::min(least, Measure([&] { graph ? graph->Replay() : repeat(); }) / kRepeats);
    // A graph's first replay also uploads it.
    if (round > 0 && least > kHopeless * to_beat) break;
  }
  return least;
}

bool Trial::Compute(const Program& program, void* output, uint32_t seed) {
  const ValueId id = operation_.op().output;
  Fill(output, operation_.graph.TypeOf(id), operation_.graph.CountOf(id), 1, seed);
  addresses_[id] = output;
  return program.Launch(AddressesFor(program));
}

bool Trial::Agree(const Program& program, const Program& reference, Data data) {
  FillInputs(data);
  const uint32_t unused_seed = addresses_.size();
  if (!Compute(reference, expected_, unused_seed) || !Compute(program, result_, unused_seed + 1)) {
    return false;
  }
  Fill(verdict_, DataType::kUint8, 1, 0, 0);
  Launcher l(operation_, stream_);
  const Tensor y = l.Out();
  const Compare compare{y.Count(), ToleranceOf(y.type, stream_.settings().tf32), result_, expected_,
                        verdict_};
  l.RunThreads("Compare", Suffix(y.type), y.Count(), compare, [](Compare&, const Addresses&) {});
  l.program.Launch({step_, nullptr});
  stream_.Synchronize();
  bool differs = true;
  stream_.gpu().Copy({&differs}, {verdict_, /*on_device=*/true}, 1);
  return !differs;
}

}  // namespace epforge::cuda
