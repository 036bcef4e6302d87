// CANN's libraries, loaded at run time: one binary serves every version, and loads without any.
#pragma once

#include <acl/acl.h>
#include <aclnn/acl_meta.h>

#include <string>

namespace epforge::cann {

// clang-format off
#define EPFORGE_ACL_FUNCTIONS(X)                                                                \
  X(aclInit) X(aclGetRecentErrMsg) X(aclrtGetSocName) X(aclrtGetDeviceCount) X(aclrtSetDevice)  \
  X(aclrtSetCurrentContext) X(aclrtGetCurrentContext) X(aclrtCreateStream)                      \
  X(aclrtDestroyStream) X(aclSetAclOpExecutorRepeatable) X(aclSetTensorAddr)                    \
  X(aclDestroyAclOpExecutor)                                                                    \
  X(aclrtSynchronizeStream) X(aclrtMalloc) X(aclrtFree) X(aclrtMemcpy)                          \
  X(aclCreateTensor) X(aclCreateScalar) X(aclCreateIntArray) X(aclCreateTensorList)             \
  X(aclDestroyTensor) X(aclDestroyScalar) X(aclDestroyIntArray) X(aclDestroyTensorList)

#if EPFORGE_CANN_DECLARES_CAPTURE
#define EPFORGE_ACL_CAPTURE_FUNCTIONS(X)                                                        \
  X(aclmdlRICaptureBegin) X(aclmdlRICaptureEnd) X(aclmdlRIExecuteAsync) X(aclmdlRIDestroy)
#else
#define EPFORGE_ACL_CAPTURE_FUNCTIONS(X)
#endif
// clang-format on

struct Functions {
#define EPFORGE_MEMBER(name) decltype(&::name) name;
  EPFORGE_ACL_FUNCTIONS(EPFORGE_MEMBER)
  EPFORGE_ACL_CAPTURE_FUNCTIONS(EPFORGE_MEMBER)
#undef EPFORGE_MEMBER
  // Without it, the capture functions are null.
  bool can_capture;
};

// Finds and loads CANN, once in a process. The rest of this header needs that to have succeeded.
void LoadCann();

const Functions& Acl();
// Null if the installed CANN lacks it.
void* FindFunction(const std::string& name);

}  // namespace epforge::cann
