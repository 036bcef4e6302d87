#include "tuning/search.h"

#include <algorithm>
#include <cmath>

#include "graph/log.h"
#include "graph/text.h"
#include "tuning/trial.h"

namespace epforge::cuda {
namespace {

using Clock = std::chrono::steady_clock;

// A smaller gain may be noise, and is no reason to leave the way that is best known.
constexpr float kWorthwhile = 0.98f;

struct Timed {
  Candidate candidate;
  Program program;
  float milliseconds;
};

class Search {
 public:
  Search(Trial& trial, CudaStream& stream, Clock::time_point deadline)
      : trial_(trial), stream_(stream), deadline_(deadline) {}

  Finding Find(const Candidates& candidates, const Candidate& usual) {
    const std::optional<Timed> reference = Time(usual, INFINITY, SIZE_MAX);
    if (!reference) return {usual, false};
    for (const Timed& each : FasterThan(*reference, candidates)) {
      if (IsRight(each, *reference)) return {each.candidate, is_complete_};
    }
    return {usual, is_complete_};
  }

 private:
  std::optional<Timed> Time(const Candidate& candidate, float to_beat, size_t most_bytes) {
    try {
      std::optional<Program> program = ProgramOf(trial_.operation(), stream_, candidate);
      if (!program) return {};
      if (program->temporary_bytes > most_bytes) {
        // A session with more memory may find a better one.
        if (stream_.settings().extra_bytes < kMaxExtraBytes) is_complete_ = false;
        return {};
      }
      const std::optional<float> milliseconds = trial_.Time(*program, to_beat);
      if (milliseconds) return Timed{candidate, std::move(*program), *milliseconds};
    } catch (const Error&) {
      // Such as too little memory, or a capture that another thread ended.
      is_complete_ = false;
    }
    return {};
  }

  // The fastest comes first.
  std::vector<Timed> FasterThan(const Timed& reference, const Candidates& candidates) {
    const float limit = reference.milliseconds * kWorthwhile;
    const size_t most_bytes = reference.program.temporary_bytes + stream_.settings().extra_bytes;
    std::vector<Timed> faster;
    for (const Candidate& candidate : candidates) {
      if (candidate.role == Role::kFallback || candidate.Name() == reference.candidate.Name()) {
        continue;
      }
      if (Clock::now() >= deadline_) {
        is_complete_ = false;
        break;
      }
      std::optional<Timed> timed = Time(candidate, limit, most_bytes);
      if (timed && timed->milliseconds < limit) faster.push_back(std::move(*timed));
    }
    std::stable_sort(faster.begin(), faster.end(), [](const Timed& a, const Timed& b) {
      return a.milliseconds < b.milliseconds;
    });
    return faster;
  }

  bool IsRight(const Timed& timed, const Timed& reference) {
    const auto agree = [&](Trial::Data data) {
      return trial_.Agree(timed.program, reference.program, data);
    };
    const bool keeps_nan = agree(Trial::Data::kNan);
    if (keeps_nan && agree(Trial::Data::kNumbers)) return true;
    // A library's Relu is expected to lose NaN, so that is worth no warning.
    const Way way = timed.candidate.way;
    if (!keeps_nan && (way == Way::kCudnnRelu || way == Way::kCublasRelu)) return false;
    LogWarning(Text("Tuning passes over ", timed.candidate.Name(), ", whose result differs from ",
                    reference.candidate.Name(), "'s for this operation:\n",
                    Print(trial_.operation().graph))
                   .c_str());
    return false;
  }

  Trial& trial_;
  CudaStream& stream_;
  const Clock::time_point deadline_;
  bool is_complete_ = true;
};

}  // namespace

Finding SearchCandidates(const Operation& operation, const Candidates& candidates,
                         const Candidate& usual, CudaStream& stream, Scratch& memory,
                         const Workers& workers) {
  auto& budget = stream.settings().budget;
  const std::chrono::nanoseconds left(budget);
  Finding finding{usual, false};
  if (left.count() <= 0) return finding;
  const Clock::time_point start = Clock::now();
  try {
    Trial trial(operation, stream, memory, workers);
    finding = Search(trial, stream, start + left).Find(candidates, usual);
  } catch (const Error&) {
    // If the GPU itself has failed, the run will say so.
  }
  if ((budget -= std::chrono::nanoseconds(Clock::now() - start).count()) <= 0) {
    LogWarning(
        "The session's time for tuning is spent, so further operations keep the fixed rules. "
        "The provider option tuning_budget_ms gives it more.");
  }
  return finding;
}

}  // namespace epforge::cuda
