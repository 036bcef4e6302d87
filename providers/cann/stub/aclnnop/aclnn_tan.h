#pragma once

#include "aclnn/aclnn_base.h"

extern "C" {

aclnnStatus aclnnTanGetWorkspaceSize(const aclTensor* self, aclTensor* out, uint64_t* workspaceSize,
                                     aclOpExecutor** executor);
aclnnStatus aclnnTan(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream);

}  // extern "C"
