#pragma once

#include "aclnn/aclnn_base.h"

extern "C" {

aclnnStatus aclnnAcoshGetWorkspaceSize(const aclTensor* self, aclTensor* out,
                                       uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnAcosh(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                       aclrtStream stream);

}  // extern "C"
