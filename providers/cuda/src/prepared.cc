#include "prepared.h"

#include <algorithm>
#include <utility>

#include "graph/log.h"
#include "tuning/choices.h"
#include "tuning/search.h"

namespace epforge::cuda {
namespace {

// The arguments of a kernel, or the descriptors of a library's call.
constexpr size_t kBytesPerCommand = 2048;

class CudaKernel final : public PreparedKernel {
 public:
  CudaKernel(const Operation& operation, CudaStream& stream)
      : operation_(operation), stream_(stream) {
    Kernel::List* const list = KernelRegistration::Of(operation.op().kind).candidates;
    candidates_ = list ? list(Launcher(operation, stream)) : Candidates(1);
    FollowRulesFrom(0);
    if (!list) return;
    const Settings& settings = stream.settings();
    const auto is_timed = [](const Candidate& each) { return each.role != Role::kFallback; };
    may_tune_ =
        settings.tunes && std::count_if(candidates_.begin(), candidates_.end(), is_timed) > 1;
    if (!settings.forced.empty()) Prefer(settings.forced, SIZE_MAX);
    if (may_tune_) TakeEarlierChoice();
  }

  // Some calls show only when they are made that the library lacks their kernel.
  void Run(const Step& step) override {
    if (preferred_ && LaunchPreferred(step)) return;
    while (!usual_.Launch({step, TakeForRules(step.scratch)})) FollowRulesFrom(rule_ + 1);
  }

  void Tune(Scratch& memory, const Workers& workers) override {
    if (!may_tune_) return;
    // Two searches would disturb each other's times, and the second may be the same as the first.
    const std::lock_guard lock(stream_.gpu().tuning_mutex());
    if (TakeEarlierChoice()) return;
    may_tune_ = false;
    const Finding found =
        SearchCandidates(operation_, candidates_, candidates_[rule_], stream_, memory, workers);
    if (found.is_complete) KeepChoice(operation_, stream_.settings(), found.best.Name());
    Prefer(found.best.Name(), SIZE_MAX);
  }

  std::string_view Choice() const override { return name_; }

  size_t HeldBytes() const override {
    const size_t programs = may_tune_ || preferred_ ? 2 : 1;
    return programs * usual_.commands.size() * kBytesPerCommand;
  }

 private:
  void FollowRulesFrom(size_t first) {
    for (size_t i = first; i < candidates_.size(); ++i) {
      if (candidates_[i].role == Role::kContender) continue;
      if (std::optional<Program> program = ProgramOf(operation_, stream_, candidates_[i])) {
        usual_ = std::move(*program);
        rule_ = i;
        if (candidates_.size() > 1) name_ = candidates_[i].Name();
        return;
      }
    }
    Fail("none of its candidates can compute it");
  }

  // A later rule may need less.
  void* TakeForRules(Scratch& scratch) {
    try {
      return scratch.Take(usual_.temporary_bytes);
    } catch (const Error& error) {
      const auto is_rule = [](const Candidate& each) { return each.role != Role::kContender; };
      if (std::none_of(candidates_.begin() + rule_ + 1, candidates_.end(), is_rule)) throw;
      const std::string hungry = name_;
      FollowRulesFrom(rule_ + 1);
      LogWarning(Text("A ", Name(operation_.op().kind), " goes from ", hungry, " to ", name_,
                      ", which may be slower: ", error.what())
                     .c_str());
    }
    return TakeForRules(scratch);
  }

  // False if it has no such candidate that suits it and the memory.
  bool Prefer(const std::string& name, size_t most_bytes) {
    if (name == name_) return true;
    for (const Candidate& candidate : candidates_) {
      if (candidate.Name() != name) continue;
      std::optional<Program> program = ProgramOf(operation_, stream_, candidate);
      if (!program || program->temporary_bytes > most_bytes) return false;
      preferred_ = std::move(program);
      name_ = name;
      return true;
    }
    return false;
  }

  bool TakeEarlierChoice() {
    const Settings& settings = stream_.settings();
    const std::optional<std::string> name = FindChoice(operation_, settings);
    may_tune_ = !name || !Prefer(*name, usual_.temporary_bytes + settings.extra_bytes);
    return !may_tune_;
  }

  // A choice must not fail a run that the fixed rules have the memory for.
  bool LaunchPreferred(const Step& step) {
    std::optional<void*> temporaries;
    try {
      temporaries = step.scratch.Take(preferred_->temporary_bytes);
    } catch (const Error&) {
      if (preferred_->temporary_bytes <= usual_.temporary_bytes) throw;
    }
    if (temporaries && preferred_->Launch({step, *temporaries})) return true;
    preferred_.reset();
    name_ = candidates_[rule_].Name();
    return false;
  }

  const Operation& operation_;
  CudaStream& stream_;
  Candidates candidates_;
  // The candidate of the fixed rules, and its program.
  size_t rule_ = 0;
  Program usual_;
  std::optional<Program> preferred_;
  std::string name_;
  bool may_tune_ = false;
};

}  // namespace

std::unique_ptr<PreparedKernel> PrepareKernel(const Operation& operation, CudaStream& stream) {
  return std::make_unique<CudaKernel>(operation, stream);
}

}  // namespace epforge::cuda
