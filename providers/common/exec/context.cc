#include "exec/context.h"

#include <algorithm>
#include <utility>

#include "graph/text.h"

namespace epforge {
namespace {

// What the context and the plan keep for a kernel, beside the text that it is found by.
constexpr size_t kBytesPerKernel = sizeof(CachedKernel) + sizeof(Op) + 1024;

// After a short sample the headroom is a large factor, and much of a kernel's memory, such as a
// vendor's workspace, does not grow with the length at all.
size_t WithHeadroom(size_t bytes, double headroom) {
  constexpr double kMaxSpareBytes = 32 << 20;
  return std::min(bytes * headroom, 2.0 * bytes + kMaxSpareBytes);
}

}  // namespace

void* GrowingScratch::Take(size_t bytes) {
  if (bytes == 0) return nullptr;
  const size_t end = used_ + rules_.Footprint(bytes);
  const size_t wanted = WithHeadroom(end, headroom_);
  if (wanted > SizeOf(block_)) {
    if (block_) moved_ = true;
    if (block_ && used_ == 0) {
      // Holding the old blocks too could fail a run that a fresh session has room for.
      stream_.Synchronize();
      outgrown_.clear();
      block_.reset();
    }
    // Large enough for the whole operation, so that the next run does not grow it again.
    Block larger = storage_.Take(SizeClass(wanted));
    if (block_) outgrown_.push_back(std::move(block_));
    block_ = std::move(larger);
  }
  return block_.get() + std::exchange(used_, end);
}

void* GrowingScratch::Workspace(size_t bytes) {
  if (bytes == 0) return nullptr;
  const size_t wanted = WithHeadroom(rules_.Footprint(bytes), headroom_);
  if (wanted > SizeOf(workspace_)) {
    if (workspace_) {
      moved_ = true;
      stream_.Synchronize();
      workspace_.reset();
    }
    workspace_ = storage_.Take(SizeClass(wanted));
  }
  return workspace_.get();
}

bool GrowingScratch::Release() {
  const bool had_any = block_ || workspace_;
  block_.reset();
  workspace_.reset();
  return had_any;
}

void GrowingScratch::Settle() {
  outgrown_.clear();
  moved_ = false;
}

Context::Context(Storage& storage, Kernels& kernels)
    : storage_(storage),
      rules_(kernels.Rules()),
      stream_(kernels.CreateStream()),
      scratch_(storage, rules_, *stream_) {}

// The stream goes before the memory that work on it may still use.
Context::~Context() {
  plans_.clear();
  stream_.reset();
}

char* Context::Arena(size_t bytes) {
  // After a failed run, the captures may still refer to outgrown scratch memory.
  if (bytes > SizeOf(arena_) || scratch_.HasMoved()) DropCaptures();
  if (bytes > SizeOf(arena_)) {
    arena_.reset();
    try {
      arena_ = storage_.Take(SizeClass(bytes));
    } catch (const Error&) {
      // Earlier plans may have grown it further than this one needs.
      if (!scratch_.Release()) throw;
      arena_ = storage_.Take(SizeClass(bytes));
    }
  }
  return arena_.get();
}

std::shared_ptr<CachedKernel> Context::Prepare(Operation operation, size_t& held_bytes) {
  std::string key = Print(operation.graph);
  if (operation.reports_indices) key += "reports indices";
  const size_t key_bytes = key.size();
  // Purging takes as long as adding did, however many kernels are in use.
  if (kernels_.size() > 2 * kernels_after_purge_) {
    for (auto entry = kernels_.begin(); entry != kernels_.end();) {
      entry = entry->second.expired() ? kernels_.erase(entry) : std::next(entry);
    }
    kernels_after_purge_ = kernels_.size();
  }
  std::weak_ptr<CachedKernel>& entry = kernels_[std::move(key)];
  if (std::shared_ptr<CachedKernel> found = entry.lock()) return found;

  const std::shared_ptr<CachedKernel> made(new CachedKernel{std::move(operation), nullptr});
  made->kernel = stream_->Prepare(made->operation);
  held_bytes += kBytesPerKernel + key_bytes + made->kernel->HeldBytes();
  entry = made;
  return made;
}

void Context::Tune(PreparedKernel& kernel, const Workers& workers) {
  const Storage::Loan loan(storage_);
  GrowingScratch memory(storage_, rules_, *stream_);
  kernel.Tune(memory, workers);
}

void Context::Finish() {
  stream_->Synchronize();
  if (scratch_.HasMoved()) DropCaptures();
  scratch_.Settle();
}

void Context::DropCaptures() {
  for (auto& entry : plans_) entry.second.capture.reset();
}

void ContextPool::Returner::operator()(Context* context) const noexcept {
  const std::lock_guard lock(pool->mutex_);
  pool->idle_.push_back(context);
  pool->returned_.notify_one();
}

ContextPool::Lease ContextPool::Take() {
  std::unique_lock lock(mutex_);
  if (idle_.empty() && all_.size() < limit_) {
    idle_.reserve(all_.size() + 1);
    all_.push_back(std::make_unique<Context>(storage_, kernels_));
    idle_.push_back(all_.back().get());
  }
  returned_.wait(lock, [&] { return !idle_.empty(); });
  // The last one used is the likeliest to be warm.
  Context* context = idle_.back();
  idle_.pop_back();
  const std::vector<PlanId> ended = std::exchange(context->ended_, {});
  lock.unlock();
  for (PlanId plan : ended) context->plans_.erase(plan);
  return Lease(context, {this});
}

PlanId ContextPool::BeginPlan() {
  const std::lock_guard lock(mutex_);
  return ++last_plan_;
}

void ContextPool::EndPlan(PlanId plan) noexcept {
  LoggingFailure([&] {
    const std::lock_guard lock(mutex_);
    for (const std::unique_ptr<Context>& context : all_) {
      // An idle one may stay so for good, and must not gather the ids of plans that it never ran.
      const bool is_idle = std::count(idle_.begin(), idle_.end(), context.get()) > 0;
      if (!is_idle || context->plans_.count(plan)) context->ended_.push_back(plan);
    }
  });
}

}  // namespace epforge
