// Finds an operation's fastest candidate by measuring.
#pragma once

#include "ops/launcher.h"

namespace epforge::cuda {

struct Finding {
  Candidate best;
  // False if the time or the memory did not suffice to try them all.
  bool is_complete;
};

// `usual` is the choice of the fixed rules. Another wins only if it is faster and agrees with that.
// No failure leaves this, since the run can go on as before. It spends the session's budget.
Finding SearchCandidates(const Operation& operation, const Candidates& candidates,
                         const Candidate& usual, CudaStream& stream, Scratch& memory,
                         const Workers& workers);

}  // namespace epforge::cuda
