// CANN 8.5 keeps each thread's launches for reuse. Their key names no device, and their kernels
// belong to one. So a thread launches for one device only, and for any other through a deputy.
#pragma once

#include <condition_variable>
#include <future>
#include <thread>

namespace epforge::cann {

// False if this thread has launched for another device. Otherwise it now belongs to this one.
bool ClaimThread(int device);

// A thread that works for one caller at a time.
class Deputy {
 public:
  Deputy() : thread_([this] { Serve(); }) {}
  Deputy(const Deputy&) = delete;
  ~Deputy();

  // Waits for `work`, and throws its failure.
  void Run(std::packaged_task<void()> work);

 private:
  void Serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::packaged_task<void()> next_;
  bool ends_ = false;
  std::thread thread_;
};

}  // namespace epforge::cann
