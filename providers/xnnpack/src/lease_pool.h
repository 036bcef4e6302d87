#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace epforge::xnnpack {

// Lends each run an item of its own. Past `limit` runs at once, the next one waits.
template <class Item>
class LeasePool {
 public:
  using Lease = std::unique_ptr<Item, std::function<void(Item*)>>;

  explicit LeasePool(size_t limit) : limit_(limit) {}

  Lease Take() {
    std::unique_lock lock(mutex_);
    if (idle_.empty() && all_.size() < limit_) {
      idle_.reserve(all_.size() + 1);
      idle_.push_back(all_.emplace_back(std::make_unique<Item>()).get());
    }
    returned_.wait(lock, [&] { return !idle_.empty(); });
    // The last one used is the likeliest to be warm.
    Item* item = idle_.back();
    idle_.pop_back();
    return Lease(item, [this](Item* returned) {
      const std::lock_guard guard(mutex_);
      idle_.push_back(returned);
      returned_.notify_one();
    });
  }

 private:
  const size_t limit_;
  std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<std::unique_ptr<Item>> all_;
  std::vector<Item*> idle_;
};

}  // namespace epforge::xnnpack
