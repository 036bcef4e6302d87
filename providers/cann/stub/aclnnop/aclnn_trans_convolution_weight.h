#pragma once

#include "aclnn/aclnn_base.h"

extern "C" {

aclnnStatus aclnnCalculateConvolutionWeightSize(const aclIntArray* tensorShape, bool transposed,
                                                int64_t groups, aclDataType dataType,
                                                uint64_t* weightTensorSize);
aclnnStatus aclnnTransConvolutionWeightGetWorkspaceSize(const aclTensor* weightIn, bool transposed,
                                                        int64_t groups, aclTensor* weightOut,
                                                        uint64_t* workspaceSize,
                                                        aclOpExecutor** executor);
aclnnStatus aclnnTransConvolutionWeight(void* workspace, uint64_t workspaceSize,
                                        aclOpExecutor* executor, aclrtStream stream);

}  // extern "C"
