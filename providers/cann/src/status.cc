#include "status.h"

namespace epforge::cann {
namespace {

const char* Hint(int code) {
  switch (code) {
    case ACL_ERROR_BAD_ALLOC:
    case ACL_ERROR_RT_MEMORY_ALLOCATION:
      return "The device is out of memory. Use smaller inputs, or see what else uses it with "
             "`npu-smi info`.";
    case ACL_ERROR_RT_NO_DEVICE:
    case ACL_ERROR_RT_INVALID_DEVICEID:
      return "Check the driver, the permissions of /dev/davinci* and ASCEND_RT_VISIBLE_DEVICES.";
    case ACL_ERROR_UNINITIALIZE:
    case ACL_ERROR_RT_CONTEXT_NULL:
      return "Another library in this process may have called aclFinalize or reset the device.";
    case ACL_ERROR_RT_AICORE_EXCEPTION:
      return "A kernel failed on the device. CANN's log in ~/ascend/log names it.";
    case ACL_ERROR_RT_STREAM_SYNC_TIMEOUT:
      return "The device did not answer in time. Check its health with `npu-smi info`.";
    case ACL_ERROR_RT_FEATURE_NOT_SUPPORT:
      return "This chip or driver lacks the feature.";
    case kInvalidOperand:
      return "This CANN does not take these shapes or types on this chip.";
    case kNoKernel:
      return "The kernels package may be missing, or be for another chip or CANN version.";
    case kNoKernelsPath:
      return "ASCEND_OPP_PATH is not set. Source the toolkit's set_env.sh.";
    case kNoKernelsPackage:
      return "Install the kernels package for this chip and CANN version.";
    default:
      return "`epforge doctor` checks the installation.";
  }
}

std::string WithRecentMessage(const std::string& failure) {
  const char* recent = Acl().aclGetRecentErrMsg();
  std::string message = recent ? recent : "";
  message.erase(message.find_last_not_of(" \r\n.") + 1);
  return Text(failure, message.empty() ? "" : ": ", message);
}

}  // namespace

std::string DescribeCode(std::string_view call, int code) {
  return WithRecentMessage(Text(call, " failed with ", code));
}

std::string DescribeFailure(std::string_view call, int code) {
  return Text(DescribeCode(call, code), ". ", Hint(code));
}

std::string DescribeNull(std::string_view call) {
  return WithRecentMessage(Text(call, " returned null"));
}

void CheckStatus(std::string_view call, int code) {
  if (code == ACL_SUCCESS) return;
  const std::string message = DescribeFailure(call, code);
  if (code == ACL_ERROR_RT_MEMORY_ALLOCATION) throw OutOfMemory(message);
  throw Error(message);
}

}  // namespace epforge::cann
