// Asks the installed CANN whether it takes an operation's calls, before the operation is accepted.
#pragma once

#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "kernels/launcher.h"
#include "runtime.h"

namespace epforge::cann {

// It belongs to one session, and any thread may use it.
class Probe {
 public:
  // Both outlive it. With `captures`, the calls of a recorded run are tried too.
  Probe(Npu& npu, Chip& chip, bool captures) : npu_(npu), chip_(chip), captures_(captures) {}

  // Throws a `Refusal` with CANN's message. `op` has passed its kernel's own check.
  void Check(const Graph& graph, const Op& op);

 private:
  // Each of these gives CANN's objection, or an empty text.
  std::string Ask(const Graph& question);
  std::string AskAboutBasics();
  std::string AskAboutProducts();
  std::string AskAbout(const Graph& question);
  std::string AskAbout(const Operation& sample, const Occasion& occasion, Chip& chip);
  std::string AskAbout(const AnyCall& call, const Addresses& addresses);

  Npu& npu_;
  Chip& chip_;
  const bool captures_;

  std::mutex mutex_;
  std::optional<std::string> objection_to_basics_;
  std::optional<std::string> objection_to_products_;
  // Without its kernels CANN refuses everything. A run then says so, which the CPU would hide.
  bool lacks_kernels_ = false;
  bool has_warned_ = false;
  // By the hash of a question.
  std::unordered_map<size_t, std::string> objections_;
  // The hashes of the samples and the calls that CANN takes.
  std::unordered_set<size_t> taken_;
};

}  // namespace epforge::cann
