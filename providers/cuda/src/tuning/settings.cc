#include "tuning/settings.h"

#include <algorithm>

#include "graph/error.h"
#include "library.h"
#include "ops/candidates.h"

namespace epforge::cuda {
namespace {

constexpr uint64_t kUsualBudgetMs = 5000;
constexpr uint64_t kMaxBudgetMs = 24 * 60 * 60 * 1000;
// Scratch memory is kept, so it must leave a limited session room for its later arenas.
constexpr uint64_t kShareOfLimit = 16;

std::string TakeForced(Options& options) {
  const std::string name = options.TakeText("force_candidate").value_or("");
  if (name.empty() || IsCandidateName(name)) return name;
  Fail("force_candidate is '", name, "', which is no candidate's name. Give one such as ",
       "cudnn-fused, cublas-2, tiles-32 or direct");
}

std::chrono::nanoseconds TakeBudget(Options& options) {
  const uint64_t given = options.TakeNumber("tuning_budget_ms").value_or(kUsualBudgetMs);
  return std::chrono::milliseconds(std::min(given, kMaxBudgetMs));
}

}  // namespace

Settings::Settings(Options& options, const std::string& gpu, uint64_t memory_limit, bool captures)
    : tf32(options.TakeFlag("use_tf32")),
      captures(captures),
      forced(TakeForced(options)),
      tunes(!options.TakeFlag("deterministic") && forced.empty()),
      extra_bytes(std::min(kMaxExtraBytes, memory_limit / kShareOfLimit)),
      circumstances(Text(gpu, ", cuDNN ", Nvidia().cudnnGetVersion(), ", cuBLASLt ",
                         Nvidia().cublasLtGetVersion(), tf32 ? ", TF32" : "",
                         captures ? "" : ", no graphs")),
      budget(TakeBudget(options).count()) {}

}  // namespace epforge::cuda
