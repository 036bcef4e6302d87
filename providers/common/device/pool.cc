#include "device/pool.h"

#include <algorithm>

#include "graph/log.h"

namespace epforge {
namespace {

// Idle blocks may total this much, or twice what was ever lent at once.
constexpr size_t kIdleAllowance = size_t{64} << 20;

// Small blocks double, so that a decoder's mask, which grows with each token, seldom needs another.
size_t BlockSize(size_t bytes) {
  constexpr size_t kLargestDoubled = 256 << 10;
  if (bytes > kLargestDoubled) return SizeClass(bytes);
  size_t size = 4096;
  while (size < bytes) size *= 2;
  return size;
}

}  // namespace

void* Pool::Allocate(size_t bytes) {
  if (bytes == 0) return nullptr;
  bytes = BlockSize(bytes);
  std::unique_lock lock(mutex_);
  const auto fits = [bytes](const IdleBlock& block) { return block.bytes == bytes; };
  const auto found = std::find_if(idle_.rbegin(), idle_.rend(), fits);
  void* data = nullptr;
  if (found != idle_.rend()) {
    data = found->data;
    idle_.erase(std::next(found).base());
    idle_bytes_ -= bytes;
  } else {
    lock.unlock();
    data = AllocateDirectly(bytes);
    lock.lock();
  }
  lent_.emplace(data, bytes);
  lent_bytes_ += bytes;
  peak_lent_bytes_ = std::max(peak_lent_bytes_, lent_bytes_);
  return data;
}

void Pool::Free(void* data) noexcept {
  LoggingFailure([&] {
    const std::lock_guard lock(mutex_);
    const auto block = lent_.extract(data);
    if (!block) return;
    idle_.push_back({data, block.mapped()});
    lent_bytes_ -= block.mapped();
    idle_bytes_ += block.mapped();
    Trim(sessions_ > 0 ? std::max(kIdleAllowance, 2 * peak_lent_bytes_) : 0);
  });
}

void Pool::Copy(Buffer to, Buffer from, size_t bytes) {
  if (bytes > 0 && to.data != from.data) runtime_->Copy(to, from, bytes);
}

void* Pool::AllocateDirectly(size_t bytes) {
  try {
    return runtime_->Allocate(bytes);
  } catch (const OutOfMemory&) {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) throw;
    Trim(0);
  }
  return runtime_->Allocate(bytes);
}

void Pool::OpenSession() {
  const std::lock_guard lock(mutex_);
  ++sessions_;
}

void Pool::CloseSession() noexcept {
  const std::lock_guard lock(mutex_);
  if (--sessions_ > 0) return;
  Trim(0);
  peak_lent_bytes_ = lent_bytes_;
}

void Pool::Trim(size_t bytes) noexcept {
  auto block = idle_.begin();
  for (; idle_bytes_ > bytes; ++block) {
    runtime_->Free(block->data);
    idle_bytes_ -= block->bytes;
  }
  idle_.erase(idle_.begin(), block);
}

}  // namespace epforge
