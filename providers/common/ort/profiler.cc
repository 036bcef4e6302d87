#include "ort/profiler.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "graph/log.h"
#include "ort/identity.h"

#ifdef _WIN32
extern "C" __declspec(dllimport) unsigned long GetCurrentThreadId();
#else
#include <sys/syscall.h>
#endif

namespace epforge {
namespace {

// As many as ORT keeps of its own.
constexpr size_t kMaxEvents = 1'000'000;

// ORT's number for the thread, so that a viewer shows the kernels inside their partition.
int32_t ThreadId() {
#ifdef _WIN32
  return GetCurrentThreadId();
#else
  return syscall(SYS_gettid);
#endif
}

// ORT writes these texts into its JSON as they are.
std::string Harmless(std::string text) {
  const auto breaks = [](unsigned char c) { return c < ' ' || c == '"' || c == '\\'; };
  std::replace_if(text.begin(), text.end(), breaks, '_');
  return text;
}

// A label is as `Node::Label` makes it.
std::string TypeIn(const std::string& label) { return label.substr(0, label.find(' ')); }

std::string NameIn(const std::string& label) {
  const size_t quote = label.find('\'');
  return quote == std::string::npos ? label : label.substr(quote + 1, label.size() - quote - 2);
}

struct Sample {
  std::string node;
  std::string last_node;
  OpKind kind;
  Clock::time_point start;
  Clock::time_point end;
  std::optional<VendorCalls> calls;
  std::string choice;
  int32_t thread;
};

class Recording final : public Timekeeper {
 public:
  explicit Recording(const Backend& session) : backend(&session) {}

  void Start(std::chrono::nanoseconds since_origin) {
    const std::lock_guard lock(mutex_);
    origin_ = Clock::now() - since_origin;
  }

  void Add(const KernelRun& run) override {
    const Op& op = run.op;
    const std::lock_guard lock(mutex_);
    if (samples_.size() == kMaxEvents) return;
    samples_.push_back({op.node, op.last_node, op.kind, run.start, run.end, run.calls,
                        std::string(run.choice), ThreadId()});
    if (samples_.size() == kMaxEvents) LogWarning("The profile is full, and lacks later kernels.");
  }

  void HandOver(ort25::Events* events) {
    const ort25::Profiling ort = ort25::ProfilingFunctions();
    const std::lock_guard lock(mutex_);
    for (const Sample& sample : std::exchange(samples_, {})) {
      const Owned<ort25::Event> event = EventOf(ort, sample);
      const ort25::Event* const added = event.get();
      Check(ort.AddEvents(events, &added, 1));
    }
  }

  const Backend* const backend;

 private:
  Owned<ort25::Event> EventOf(const ort25::Profiling& ort, const Sample& sample) const {
    const std::chrono::nanoseconds duration = sample.end - sample.start;
    std::vector<std::pair<const char*, std::string>> arguments{
        {"op_name", Harmless(TypeIn(sample.node))},
        {"provider", kIdentity.provider_name},
        {"kernel", Name(sample.kind)},
        {"nanoseconds", Text(duration.count())}};
    if (!sample.last_node.empty())
      arguments.emplace_back("fused_up_to", Harmless(sample.last_node));
    if (!sample.choice.empty()) arguments.emplace_back("candidate", sample.choice);
    if (sample.calls) {
      arguments.emplace_back("calls", Text(sample.calls->count));
      arguments.emplace_back("bytes", Text(sample.calls->bytes));
    }
    std::vector<const char*> keys;
    std::vector<const char*> values;
    for (const auto& [key, value] : arguments) {
      keys.push_back(key);
      values.push_back(value.c_str());
    }
    const auto microseconds = [&](Clock::time_point time) {
      return std::chrono::duration_cast<std::chrono::microseconds>(time - origin_).count();
    };
    const int64_t start = microseconds(sample.start);
    return {Get<ort25::Event*>(ort.CreateEvent, ort25::kKernelEvent, getpid(), sample.thread,
                               Harmless(NameIn(sample.node)).c_str(), start,
                               microseconds(sample.end) - start, keys.data(), values.data(),
                               keys.size()),
            ort.ReleaseEvent};
  }

  std::mutex mutex_;
  Clock::time_point origin_;
  std::vector<Sample> samples_;
};

// ORT announces a node on the thread that then runs it. A run that fails may never say that it has
// ended, so this may be left over from a profiler that is gone. It is compared, and never followed.
thread_local const Recording* announced;

std::mutex recordings_mutex;
// Never destroyed, because a session may end while the process is exiting.
auto& recordings = *new std::map<const Recording*, std::shared_ptr<Recording>>;

struct Profiler : ort25::Profiler {
  explicit Profiler(const Backend& backend)
      : ort25::Profiler{}, recording(std::make_shared<Recording>(backend)) {
    const std::lock_guard lock(recordings_mutex);
    recordings[recording.get()] = recording;

    using Base = ort25::Profiler;
    ort_version_supported = ort25::kVersion;
    Release = [](Base* self) noexcept { delete static_cast<Profiler*>(self); };
    StartProfiling = [](Base* self, int64_t nanoseconds) noexcept {
      return Guard([&] { Of(self)->Start(std::chrono::nanoseconds(nanoseconds)); });
    };
    StartEvent = [](Base* self, uint64_t) noexcept -> OrtStatus* {
      announced = Of(self).get();
      return nullptr;
    };
    StopEvent = [](Base*, uint64_t, const ort25::Event*) noexcept -> OrtStatus* {
      announced = nullptr;
      return nullptr;
    };
    EndProfiling = [](Base* self, ort25::Events* events) noexcept {
      return Guard([&] { Of(self)->HandOver(events); });
    };
  }

  ~Profiler() {
    const std::lock_guard lock(recordings_mutex);
    recordings.erase(recording.get());
  }

  static const std::shared_ptr<Recording>& Of(ort25::Profiler* self) {
    return static_cast<Profiler*>(self)->recording;
  }

  const std::shared_ptr<Recording> recording;
};

}  // namespace

ort25::Profiler* CreateProfiler(const Backend& backend) { return new Profiler(backend); }

std::shared_ptr<Timekeeper> TimekeeperFor(const Backend& backend) {
  if (!announced) return nullptr;
  const std::lock_guard lock(recordings_mutex);
  const auto found = recordings.find(std::exchange(announced, nullptr));
  return found != recordings.end() && found->second->backend == &backend ? found->second : nullptr;
}

}  // namespace epforge
