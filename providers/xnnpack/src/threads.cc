#include "threads.h"

#ifdef __linux__
#include <sched.h>
#endif

#include <thread>

namespace epforge::xnnpack {

size_t CoreCount() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1u, std::thread::hardware_concurrency());
}

// Each thread starts on a range of its own, so that from layer to layer it finds its part of an
// image in its own cache. Then it helps with the others' ranges.
void Threads::Spread(size_t count, const void* body, Call call) {
  const size_t threads = std::min(count, count_);
  if (threads <= 1) {
    for (size_t i = 0; i < count; ++i) call(body, i, 0);
    return;
  }
  for (size_t t = 0; t < threads; ++t) {
    shares_[t].next.store(count * t / threads, std::memory_order_relaxed);
    shares_[t].end = count * (t + 1) / threads;
  }
  struct Job {
    Share* shares;
    size_t threads;
    const void* body;
    Call call;
    // Spares a thread that comes late the search. It also shows the thread sanitizer, which cannot
    // see into the pools, that they order memory.
    std::atomic<size_t> finished;
  } job{shares_.get(), threads, body, call, 0};
  job.finished.store(0, std::memory_order_release);

  const auto work = [](void* context, size_t thread) {
    Job& job = *static_cast<Job*>(context);
    const size_t shares = job.finished.load(std::memory_order_acquire) ? 0 : job.threads;
    for (size_t k = 0; k < shares; ++k) {
      Share& share = job.shares[(thread + k) % shares];
      for (size_t i; (i = share.next.fetch_add(1, std::memory_order_relaxed)) < share.end;) {
        job.call(job.body, i, thread);
      }
    }
    job.finished.fetch_add(1, std::memory_order_release);
  };
  workers_->Run(threads, work, &job);
  job.finished.load(std::memory_order_acquire);
}

}  // namespace epforge::xnnpack
