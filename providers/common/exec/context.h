// What one run has to itself: a stream, its memory, and the kernels that were prepared for it.
#pragma once

#include <condition_variable>
#include <mutex>
#include <unordered_map>

#include "exec/storage.h"
#include "graph/log.h"

namespace epforge {

class GrowingScratch final : public Scratch {
 public:
  GrowingScratch(Storage& storage, MemoryRules rules, Stream& stream)
      : storage_(storage), rules_(rules), stream_(stream) {}

  void* Take(size_t bytes) override;
  void* Workspace(size_t bytes) override;
  // It then keeps `headroom` times the memory that the operation asks for.
  void BeginOperation(double headroom) {
    used_ = 0;
    headroom_ = headroom;
  }
  // Whether memory that it once gave out has been replaced since the last `Settle`.
  bool HasMoved() const { return moved_; }
  // For when the stream has run, and so needs no outgrown block.
  void Settle();
  // For when nothing refers to its memory. False if it had none.
  bool Release();

 private:
  Storage& storage_;
  const MemoryRules rules_;
  Stream& stream_;
  Block block_;
  Block workspace_;
  size_t used_ = 0;
  double headroom_ = 1;
  bool moved_ = false;
  std::vector<Block> outgrown_;
};

struct CachedKernel {
  Operation operation;
  std::unique_ptr<PreparedKernel> kernel;
};

// A plan, as far as one context has come with it.
struct PreparedPlan {
  // One for each of the plan's kernels, once it has run here.
  std::vector<std::shared_ptr<CachedKernel>> kernels;
  // Of a variable plan, those that the kernels are prepared for.
  Shape lengths;
  bool has_run = false;
  bool is_tuned = false;
  // The last run's caches, and the buckets of their lengths.
  std::vector<void*> caches;
  uint64_t buckets = 0;
  // It holds addresses in the arena and in the scratch memory.
  std::unique_ptr<Capture> capture;
};

// A session never gives two plans the same one.
using PlanId = uint64_t;

class Context {
 public:
  Context(Storage& storage, Kernels& kernels);
  ~Context();

  Stream& stream() { return *stream_; }
  GrowingScratch& scratch() { return scratch_; }
  // Its content is lost when it grows.
  char* Arena(size_t bytes);

  PreparedPlan& StateOf(PlanId plan) { return plans_[plan]; }
  // The kernel of an equal operation in any plan that is still kept, or else a new one. Adds what a
  // new one holds to `held_bytes`.
  std::shared_ptr<CachedKernel> Prepare(Operation operation, size_t& held_bytes);

  void Tune(PreparedKernel& kernel, const Workers& workers);

  // Calls `launches` and waits for the stream, also when a launch fails.
  template <class Launches>
  void RunToCompletion(const Launches& launches) {
    try {
      launches();
    } catch (...) {
      // What is queued refers to tensors that ORT is about to free.
      LoggingFailure([&] { Finish(); });
      throw;
    }
    Finish();
  }

  // Room for a run's addresses, so that a warm run allocates nothing: of the plan's values, of one
  // operation's, and of the outputs that are still to be copied.
  std::vector<void*> addresses;
  std::vector<void*> operands;
  std::vector<size_t> undelivered;
  // The same for its inputs with any arguments, and for the sizes of those and of the outputs.
  std::vector<Buffer> inputs;
  std::vector<size_t> input_bytes;
  std::vector<size_t> output_bytes;

 private:
  friend class ContextPool;

  void Finish();
  void DropCaptures();

  Storage& storage_;
  const MemoryRules rules_;
  Block arena_;
  std::unique_ptr<Stream> stream_;
  GrowingScratch scratch_;
  std::unordered_map<PlanId, PreparedPlan> plans_;
  // By the operation's text.
  std::unordered_map<std::string, std::weak_ptr<CachedKernel>> kernels_;
  size_t kernels_after_purge_ = 0;
  // Plans that have ended since it was last leased. The pool's lock guards this.
  std::vector<PlanId> ended_;
};

// A bounded number of contexts. A run that finds them all in use waits.
class ContextPool {
 public:
  struct Returner {
    ContextPool* pool;
    void operator()(Context* context) const noexcept;
  };
  using Lease = std::unique_ptr<Context, Returner>;

  ContextPool(Storage& storage, Kernels& kernels, size_t limit)
      : storage_(storage), kernels_(kernels), limit_(limit) {}

  // The caller has bound the device.
  Lease Take();

  PlanId BeginPlan();
  // Another thread may be using a context, so each forgets the plan when it is next leased.
  void EndPlan(PlanId plan) noexcept;

 private:
  Storage& storage_;
  Kernels& kernels_;
  const size_t limit_;
  std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<std::unique_ptr<Context>> all_;
  std::vector<Context*> idle_;
  PlanId last_plan_ = 0;
};

}  // namespace epforge
