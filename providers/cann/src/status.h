#pragma once

#include "graph/error.h"
#include "library.h"

namespace epforge::cann {

// aclnn's headers do not name their codes.
inline constexpr int kInvalidOperand = 161002;
// A step inside the operator has refused.
inline constexpr int kNoResult = 561103;
inline constexpr int kNoKernel = 561003;
inline constexpr int kNoKernelsPath = 561107;
inline constexpr int kNoKernelsPackage = 561112;

// The call, the code and CANN's own message. It takes the thread's pending message, which would
// otherwise be shown with a later failure.
std::string DescribeCode(std::string_view call, int code);
// The same, and what to try.
std::string DescribeFailure(std::string_view call, int code);
std::string DescribeNull(std::string_view call);

void CheckStatus(std::string_view call, int code);

// Calls a runtime function, and throws its failure.
#define CALL_ACL(name, ...) CheckStatus(#name, Acl().name(__VA_ARGS__))

}  // namespace epforge::cann
