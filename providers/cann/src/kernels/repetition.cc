#include "kernels/repetition.h"

#include <cstring>

namespace epforge::cann {

Repetition::~Repetition() { Drop(); }

void Repetition::Run(Launch& launch) {
  if (is_refused_) return call_.Run(launch);
  if (!arguments_) return RunFirst(launch);
  try {
    arguments_->Move(prepared_.executor, launch.addresses());
    launch.Submit(call_.function, prepared_, /*is_repeatable=*/true);
  } catch (const Error&) {
    Drop();
    throw;
  }
}

// CANN refuses once this thread has launched an equal call the plain way, so it is asked at once.
void Repetition::RunFirst(Launch& launch) {
  auto arguments = std::make_unique<Arguments>(launch.addresses());
  prepared_ = call_.PrepareOrFail(*arguments);
  // An operand that is both read and written has two places in the kernel.
  const bool can_move = arguments->CanMove() && !std::strstr(call_.function.name, "Inplace");
  is_refused_ = !can_move || Acl().aclSetAclOpExecutorRepeatable(prepared_.executor) != ACL_SUCCESS;
  if (is_refused_) {
    if (can_move) Acl().aclGetRecentErrMsg();
    launch.Submit(call_.function, prepared_, /*is_repeatable=*/false);
    return arguments->Release();
  }
  arguments_ = std::move(arguments);
  Run(launch);
}

void Repetition::Drop() {
  if (arguments_) Discard(prepared_.executor);
  arguments_.reset();
}

}  // namespace epforge::cann
