#include "private_pool.h"

#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "threads.h"

namespace epforge::xnnpack {
namespace {

using Duration = std::chrono::steady_clock::duration;

// Longer than the gap between two loops of a run. Waking a thread that sleeps takes 50 us or more.
constexpr Duration kPollingTime = std::chrono::microseconds(200);

enum class State { kIdle, kOffered, kWorking, kDismissed };

// Where the caller of a loop and one thread meet.
class alignas(64) Desk {
 public:
  void Set(State state) {
    state_ = state;
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    changed_.notify_all();
  }

  bool TakeOffer(State next) {
    State offered = State::kOffered;
    return state_.compare_exchange_strong(offered, next);
  }

  // It yields between polls, so that the thread that it waits for can have its core.
  State AwaitOtherThan(State state, Duration polling) {
    const auto deadline = std::chrono::steady_clock::now() + polling;
    while (state_ == state && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
    }
    if (state_ == state) {
      std::unique_lock lock(mutex_);
      ++sleepers_;
      changed_.wait(lock, [&] { return state_ != state; });
      --sleepers_;
    }
    return state_;
  }

 private:
  std::atomic<State> state_{State::kIdle};
  std::atomic<int> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable changed_;
};

}  // namespace

class PrivatePool::Crew final : public Workers {
 public:
  explicit Crew(size_t threads)
      : polling_(threads <= CoreCount() ? kPollingTime : Duration::zero()), desks_(threads - 1) {
    try {
      for (size_t i = 0; i < desks_.size(); ++i) threads_.emplace_back([this, i] { Serve(i); });
    } catch (const std::exception& error) {
      Dismiss();
      Fail("XNNPACK could not start ", threads, " threads: ", error.what());
    }
  }

  ~Crew() { Dismiss(); }

  bool IsInThisProcess() const { return process_ == getpid(); }

  // The caller never waits for a thread to arrive: it takes back what none has started.
  void Run(size_t count, Task task, void* context) const override {
    const std::unique_lock turn(turn_, std::try_to_lock);
    const size_t offers = turn && count > 0 ? std::min(count - 1, desks_.size()) : 0;
    if (turn) loop_ = {task, context};
    for (size_t i = 0; i < offers; ++i) desks_[i].Set(State::kOffered);
    for (size_t index = 0; index < count; ++index) {
      const bool offered = index > 0 && index <= offers;
      if (!offered || desks_[index - 1].TakeOffer(State::kIdle)) task(context, index);
    }
    for (size_t i = 0; i < offers; ++i) desks_[i].AwaitOtherThan(State::kWorking, polling_);
  }

 private:
  void Serve(size_t number) {
    Desk& desk = desks_[number];
    while (desk.AwaitOtherThan(State::kIdle, polling_) != State::kDismissed) {
      if (!desk.TakeOffer(State::kWorking)) continue;
      loop_.task(loop_.context, number + 1);
      desk.Set(State::kIdle);
    }
  }

  void Dismiss() {
    for (Desk& desk : desks_) desk.Set(State::kDismissed);
    for (std::thread& thread : threads_) thread.join();
  }

  const pid_t process_ = getpid();
  // With more threads than cores, polling would only take time from those that work.
  const Duration polling_;
  // A run that finds another's loop in progress does its own loop alone.
  mutable std::mutex turn_;
  mutable struct {
    Task task;
    void* context;
  } loop_{};
  mutable std::vector<Desk> desks_;
  std::vector<std::thread> threads_;
};

PrivatePool::PrivatePool(size_t threads) : threads_(threads), crew_(new Crew(threads)) {}

// A parent's crew is never destroyed: its threads cannot be joined, and its locks may be held.
PrivatePool::~PrivatePool() {
  if (crew_.load()->IsInThisProcess()) delete crew_;
}

const Workers& PrivatePool::workers() {
  if (Crew* crew = crew_; !crew->IsInThisProcess()) {
    Crew* fresh = new Crew(threads_);
    if (!crew_.compare_exchange_strong(crew, fresh)) delete fresh;
  }
  return *crew_;
}

}  // namespace epforge::xnnpack
