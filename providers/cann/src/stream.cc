#include "stream.h"

#include <deque>

#include "deputy.h"
#include "graph/log.h"
#include "kernels/registry.h"
#include "kernels/repetition.h"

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

// About what a call holds, with the shapes of its tensors, and what CANN holds for an executor.
constexpr size_t kBytesPerCall = 640;
constexpr size_t kBytesPerExecutor = 8 << 10;
// A longer list would hold too many executors.
constexpr size_t kMaxRepeatedCalls = 64;

// A stream, and the thread that launches on it where its user's may not.
struct Lane {
  Npu& npu;
  aclrtStream stream = nullptr;
  std::unique_ptr<Deputy> deputy = nullptr;
};

class CannKernel final : public PreparedKernel {
 public:
  CannKernel(const Operation& operation, Lane& lane, Chip& chip, bool repeats)
      : operation_(operation), lane_(lane), chip_(chip), repeats_(repeats) {
    if (!Is(operation.op(), kHasSpans)) Renew();
  }

  ~CannKernel() override {
    if (!repetitions_) return;
    // Where CANN may no longer be called, they stay.
    lane_.npu.Release([abandoned = repetitions_.release()] { delete abandoned; });
  }

  void Run(const Step& step) override {
    if (ClaimThread(lane_.npu.id())) return LaunchAll(step);
    if (!lane_.deputy) lane_.deputy = std::make_unique<Deputy>();
    lane_.deputy->Run(std::packaged_task<void()>([&] {
      const auto binding = lane_.npu.Bind();
      LaunchAll(step);
    }));
  }

  size_t HeldBytes() const override {
    return program_.calls.size() * (kBytesPerCall + (repetitions_ ? kBytesPerExecutor : 0));
  }

  std::optional<VendorCalls> LastCalls() const override {
    VendorCalls calls{program_.calls.size(), 0};
    for (const auto& call : program_.calls) calls.bytes += call->Bytes();
    return calls;
  }

 private:
  void LaunchAll(const Step& step) {
    if (step.spans) Follow(step);
    size_t i = 0;
    try {
      Launch launch(step, program_.temporary_bytes, lane_.stream);
      for (; i < program_.calls.size(); ++i) {
        repetitions_ ? (*repetitions_)[i].Run(launch) : program_.calls[i]->Run(launch);
      }
    } catch (const Rejection&) {
      if (!program_.HasOtherWayFor(*program_.calls[i])) throw;
      program_.on_rejection();
      Renew();
      LaunchAll(step);
    }
  }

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
    Renew();
  }

  void Renew() {
    repetitions_.reset();
    program_ = Describe(operation_, chip_, occasion_);
    if (!repeats_ || Is(operation_.op(), kHasSpans) || program_.calls.size() > kMaxRepeatedCalls) {
      return;
    }
    repetitions_ = std::make_unique<std::deque<Repetition>>();
    for (const auto& call : program_.calls) repetitions_->emplace_back(*call);
  }

  const Operation& operation_;
  Lane& lane_;
  Chip& chip_;
  const bool repeats_;
  Occasion occasion_;
  Program program_;
  // One for each call, or null.
  std::unique_ptr<std::deque<Repetition>> repetitions_;
};

// Its user has bound the device, except when it is destroyed.
class CannStream final : public Stream {
 public:
  CannStream(std::shared_ptr<Npu> npu, Chip& chip, std::atomic<bool>& captures)
      : npu_(std::move(npu)), chip_(chip), captures_(captures) {
    CALL_ACL(aclrtCreateStream, &lane_.stream);
  }

  ~CannStream() override {
    // A forked child has no such thread to wait for.
    npu_->Release([&, deputy = lane_.deputy.release()] {
      delete deputy;
      CALL_ACL(aclrtDestroyStream, lane_.stream);
    });
  }

  // A capture spares more than a kept executor does.
  std::unique_ptr<PreparedKernel> Prepare(const Operation& operation) override {
    return std::make_unique<CannKernel>(operation, lane_, chip_, /*repeats=*/!captures_);
  }

  void Synchronize() override { CALL_ACL(aclrtSynchronizeStream, lane_.stream); }

#if EPFORGE_CANN_DECLARES_CAPTURE
  // The same launches have just run, so a failure is the capture's.
  std::unique_ptr<Capture> Record(const std::function<void()>& launches) override try {
    if (!captures_) return nullptr;
    auto capture = std::make_unique<CannCapture>(*npu_, lane_.stream);
    capture->Record(launches);
    return capture;
  } catch (const Error& error) {
    if (captures_.exchange(false)) {
      LogWarning(Text("The session goes on without enable_cann_graph: ", error.what()).c_str());
    }
    return nullptr;
  }
#endif

 private:
  const std::shared_ptr<Npu> npu_;
  Chip& chip_;
  std::atomic<bool>& captures_;
  Lane lane_{*npu_};
};

}  // namespace

std::unique_ptr<Stream> CreateStream(std::shared_ptr<Npu> npu, Chip& chip,
                                     std::atomic<bool>& captures) {
  return std::make_unique<CannStream>(std::move(npu), chip, captures);
}

}  // namespace epforge::cann
