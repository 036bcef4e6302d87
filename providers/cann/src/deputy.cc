#include "deputy.h"

namespace epforge::cann {

bool ClaimThread(int device) {
  thread_local const int own = device;
  return own == device;
}

Deputy::~Deputy() {
  {
    const std::lock_guard lock(mutex_);
    ends_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void Deputy::Run(std::packaged_task<void()> work) {
  std::future<void> done = work.get_future();
  {
    const std::lock_guard lock(mutex_);
    next_ = std::move(work);
  }
  changed_.notify_one();
  done.get();
}

void Deputy::Serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return ends_ || next_.valid(); });
    if (ends_) return;
    std::packaged_task<void()> work = std::move(next_);
    work();
  }
}

}  // namespace epforge::cann
