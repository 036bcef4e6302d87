#include "stream.h"

#include "graph/log.h"
#include "kernels/registry.h"

namespace epforge::cann {
namespace {

#if EPFORGE_CANN_DECLARES_CAPTURE
class CannCapture final : public Capture {
 public:
  CannCapture(Npu& npu, aclrtStream stream) : npu_(npu), stream_(stream) {}

  ~CannCapture() override {
    if (model_) npu_.Release([&] { CALL_ACL(aclmdlRIDestroy, model_); });
  }

  void Record(const std::function<void()>& launches) {
    // In the global mode, other threads could not copy or synchronise meanwhile.
    CALL_ACL(aclmdlRICaptureBegin, stream_, ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL);
    const auto end = [&] { CALL_ACL(aclmdlRICaptureEnd, stream_, &model_); };
    try {
      launches();
    } catch (...) {
      LoggingFailure(end);
      throw;
    }
    end();
  }

  void Replay() override { CALL_ACL(aclmdlRIExecuteAsync, model_, stream_); }

 private:
  Npu& npu_;
  const aclrtStream stream_;
  aclmdlRI model_ = nullptr;
};
#endif

// About what a call holds, with the shapes of its tensors.
constexpr size_t kBytesPerCall = 640;

class CannKernel final : public PreparedKernel {
 public:
  CannKernel(const Operation& operation, Chip& chip, aclrtStream stream)
      : operation_(operation), chip_(chip), stream_(stream) {
    if (!Is(operation.op(), kHasSpans)) program_ = Describe();
  }

  void Run(const Step& step) override {
    if (step.spans) Follow(step);
    try {
      Launch launch(step, program_.temporary_bytes, stream_);
      for (const auto& call : program_.calls) call->Run(launch);
    } catch (const Rejection&) {
      if (!program_.on_rejection) throw;
      program_.on_rejection();
      program_ = Describe();
      Run(step);
    }
  }

  size_t HeldBytes() const override { return program_.calls.size() * kBytesPerCall; }

 private:
  // Equal layers share this kernel, so it describes its calls once for each token.
  void Follow(const Step& step) {
    const Op& op = operation_.op();
    const Span* spans = SpansOf(*step.spans);
    Occasion next{{spans, spans + step.spans->count() / 2},
                  step.addresses[op.inputs[0]] == step.addresses[op.output],
                  step.is_for_capture};
    if (next == occasion_ && !program_.calls.empty()) return;
    program_ = {};
    occasion_ = std::move(next);
    program_ = Describe();
  }

  Program Describe() const {
    Launcher launcher(operation_, chip_, occasion_);
    KernelRegistration::Of(launcher.op.kind).launch(launcher);
    return std::move(launcher.program);
  }

  const Operation& operation_;
  Chip& chip_;
  const aclrtStream stream_;
  Occasion occasion_;
  Program program_;
};

// Its user has bound the device, except when it is destroyed.
class CannStream final : public Stream {
 public:
  CannStream(std::shared_ptr<Npu> npu, Chip& chip) : npu_(std::move(npu)), chip_(chip) {
    CALL_ACL(aclrtCreateStream, &stream_);
  }

  ~CannStream() override {
    npu_->Release([&] { CALL_ACL(aclrtDestroyStream, stream_); });
  }

  std::unique_ptr<PreparedKernel> Prepare(const Operation& operation) override {
    return std::make_unique<CannKernel>(operation, chip_, stream_);
  }

  void Synchronize() override { CALL_ACL(aclrtSynchronizeStream, stream_); }

  std::unique_ptr<Capture> Record([[maybe_unused]] const std::function<void()>& launches) override {
#if EPFORGE_CANN_DECLARES_CAPTURE
    auto capture = std::make_unique<CannCapture>(*npu_, stream_);
    capture->Record(launches);
    return capture;
#else
    Fail("the CANN headers of this build have no graph capture");
#endif
  }

 private:
  const std::shared_ptr<Npu> npu_;
  Chip& chip_;
  aclrtStream stream_ = nullptr;
};

}  // namespace

std::unique_ptr<Stream> CreateStream(std::shared_ptr<Npu> npu, Chip& chip) {
  return std::make_unique<CannStream>(std::move(npu), chip);
}

}  // namespace epforge::cann
