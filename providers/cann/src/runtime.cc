#include "runtime.h"

#include "device/process.h"
#include "graph/log.h"

namespace epforge::cann {
namespace {

// The device that an enclosing scope has bound this thread to.
thread_local const Npu* bound = nullptr;

aclrtContext CurrentContext() {
  aclrtContext context = nullptr;
  const aclError code = Acl().aclrtGetCurrentContext(&context);
  if (code != ACL_ERROR_RT_CONTEXT_NULL) {
    CheckStatus("aclrtGetCurrentContext", code);
    return context;
  }
  Acl().aclGetRecentErrMsg();
  return nullptr;
}

}  // namespace

// ACL's current context belongs to the thread, which may be any of the host's. The caller's own
// context, such as torch_npu's, is put back afterwards.
class Npu::Scope final : public Binding {
 public:
  explicit Scope(Npu& npu) : npu_(npu), outer_(bound) {}

  ~Scope() override {
    bound = outer_;
    if (previous_) LoggingFailure([&] { CALL_ACL(aclrtSetCurrentContext, previous_); });
  }

  // `step` runs each part, and decides what a failure means.
  template <class Step>
  void Enter(const Step& step) {
    if (outer_ == &npu_) return;
    step([&] { previous_ = CurrentContext(); });
    step([&] { npu_.Open(); });
    if (previous_ == npu_.context_) {
      previous_ = nullptr;
    } else {
      step([&] { CALL_ACL(aclrtSetCurrentContext, npu_.context_); });
    }
    bound = &npu_;
  }

 private:
  Npu& npu_;
  const Npu* const outer_;
  aclrtContext previous_ = nullptr;
};

void InitializeAcl() {
  RequireOriginalProcess();
  const aclError code = Acl().aclInit(nullptr);
  if (code == ACL_ERROR_REPEAT_INITIALIZE) {
    Acl().aclGetRecentErrMsg();
  } else {
    CheckStatus("aclInit", code);
  }
  // aclFinalize is never called: it would end ACL for every library in the process.
  WatchProcess();
}

// A thread that had no context is left with this one, and torch_npu then adopts it without a
// reference of its own. So it is the device's default context, and the device is never reset.
void Npu::Open() {
  const std::lock_guard lock(mutex_);
  if (context_) return;
  CALL_ACL(aclrtSetDevice, id_);
  aclrtContext context = nullptr;
  CALL_ACL(aclrtGetCurrentContext, &context);
  context_ = context;
}

std::unique_ptr<Runtime::Binding> Npu::Bind() {
  RequireOriginalProcess();
  auto scope = std::make_unique<Scope>(*this);
  scope->Enter([](const auto& part) { part(); });
  return scope;
}

void Npu::Release(const std::function<void()>& release) noexcept {
  if (CannotRelease()) return;
  Scope scope(*this);
  scope.Enter([](const auto& part) { LoggingFailure(part); });
  LoggingFailure(release);
}

void* Npu::Allocate(size_t bytes) {
  const auto binding = Bind();
  void* data = nullptr;
  CheckStatus(Text("aclrtMalloc of ", bytes, " bytes"),
              Acl().aclrtMalloc(&data, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
  return data;
}

void Npu::Free(void* data) noexcept {
  Release([data] { CALL_ACL(aclrtFree, data); });
}

void Npu::Copy(Buffer to, Buffer from, size_t bytes) {
  const auto binding = Bind();
  const aclrtMemcpyKind kind = !from.on_device ? ACL_MEMCPY_HOST_TO_DEVICE
                               : to.on_device  ? ACL_MEMCPY_DEVICE_TO_DEVICE
                                               : ACL_MEMCPY_DEVICE_TO_HOST;
  CALL_ACL(aclrtMemcpy, to.data, bytes, from.data, bytes, kind);
}

}  // namespace epforge::cann
