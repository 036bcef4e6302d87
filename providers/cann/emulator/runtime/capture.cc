// Graph capture and replay.

#include <algorithm>
#include <utility>

#include "core/settings.h"
#include "core/stream.h"

namespace cann_emulator {
namespace {

bool IsWaitingToRun(const Graph& graph) {
  if (graph.tasks.empty()) return false;
  for (const auto& stream : TheRuntime().all_streams) {
    if (std::count(stream->queue.begin(), stream->queue.end(), graph.tasks[0]) != 0) return true;
  }
  return false;
}

void CheckGraphContext(aclmdlRI handle) {
  CurrentContext();
  if (TheRuntime().graphs.Get(handle)->context != BoundContext()) {
    Violate(kModelContext, "the graph belongs to another context");
  }
}

}  // namespace

extern "C" {

aclError aclmdlRICaptureBegin(aclrtStream handle, aclmdlRICaptureMode mode) {
  return Call(__func__, ACL_ERROR_INTERNAL_ERROR, [&] {
    const std::shared_ptr<Stream> stream = FindStream(handle);
    if (!TheSettings().chip.can_capture) {
      Decline(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "this chip cannot capture");
    }
    if (handle == nullptr) {
      Violate(kDefaultStreamInCapture, "the default stream cannot be captured");
    }
    if (stream->capture) Violate(ACL_ERROR_RT_STREAM_CAPTURED, "the stream is being captured");
    stream->capture =
        std::make_unique<Capture>(Capture{mode, std::this_thread::get_id(), false, {}});
    Count("live.captures");
  });
}

aclError aclmdlRICaptureEnd(aclrtStream handle, aclmdlRI* graph) {
  return ReleasingCall(__func__, ACL_ERROR_INTERNAL_ERROR, [&](bool is_planted) {
    const std::shared_ptr<Stream> stream = FindStream(handle);
    if (!stream->capture) Violate(kStreamNotCaptured, "the stream is not being captured");
    Capture capture = std::move(*std::exchange(stream->capture, nullptr));
    Count("live.captures", -1);
    RequireParameter(graph != nullptr, "modelRI is null");
    RequireParameter(capture.mode == ACL_MODEL_RI_CAPTURE_MODE_RELAXED ||
                         capture.thread == std::this_thread::get_id(),
                     "the thread that began a capture must end it");
    if (capture.is_invalidated) Decline(kCaptureInvalidated, "a forbidden call spoilt the capture");
    if (!is_planted) *graph = TheRuntime().graphs.Add({stream->context, std::move(capture.tasks)});
  });
}

aclError aclmdlRIExecuteAsync(aclmdlRI handle, aclrtStream stream_handle) {
  return Call(__func__, ACL_ERROR_INTERNAL_ERROR, [&] {
    const std::shared_ptr<Stream> stream = FindStream(stream_handle);
    CheckGraphContext(handle);
    if (stream->capture) Violate(ACL_ERROR_RT_STREAM_CAPTURED, "the stream is being captured");
    const Tasks& tasks = TheRuntime().graphs.Get(handle)->tasks;
    for (const auto& task : tasks) RequireUnsharedWorkspace(task->workspace, *stream);
    for (const auto& task : tasks) stream->queue.push_back(task);
  });
}

aclError aclmdlRIDestroy(aclmdlRI handle) {
  return ReleasingCall(__func__, ACL_ERROR_INTERNAL_ERROR, [&](bool) {
    CheckGraphContext(handle);
    RequireParameter(!IsWaitingToRun(*TheRuntime().graphs.Remove(handle)),
                     "the stream that replays the graph must be synchronised first");
  });
}

}  // extern "C"
}  // namespace cann_emulator
