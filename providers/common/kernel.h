// The contract for a backend that leaves running to the core's executor, on the host or on a
// device. A kernel is checked, packs its weights at load, and is prepared into an object that runs.
#pragma once

#include "backend.h"

namespace epforge {

// From compiled/archive.h.
class ArchiveReader;
class ArchiveWriter;

// How a backend's kernels want their tensors to lie.
struct MemoryRules {
  // Of every tensor that the executor places. It is a power of two.
  size_t alignment;
  // Spare bytes behind each of those.
  size_t tail_bytes;
  // A caller's tensor is used where it lies only if it has this alignment.
  size_t caller_alignment;

  // The room that a tensor takes in a larger allocation.
  size_t Footprint(size_t bytes) const {
    return bytes == 0 ? 0 : (bytes + tail_bytes + alignment - 1) / alignment * alignment;
  }
};

// Workspaces and temporaries. A stream runs operations in order, so each reuses the same memory.
class Scratch {
 public:
  // Valid for the current operation.
  virtual void* Take(size_t bytes) = 0;
  // Valid for the launch that is queued next. It is apart from all that `Take` gave.
  virtual void* Workspace(size_t bytes) = 0;

 protected:
  ~Scratch() = default;
};

// One operation, alone in a graph of its own values. Every shape is known, and no input is empty.
// The host knows the contents of its constant scalars. It outlives the kernel that is made for it.
struct Operation {
  Graph graph;
  // Whether its indices are known only on the device. The kernel then clamps them, and leaves the
  // least at `Step::index_bounds` and the greatest `kIndexBoundStride` bytes on. If either is out
  // of range, the run fails afterwards.
  bool reports_indices = false;

  const Op& op() const { return graph.ops[0]; }
};

inline constexpr size_t kIndexBoundStride = 64;

// One launch of a prepared kernel. No input overlaps an output, except that an Append's past may be
// its output.
struct Step {
  // By the ids of the operation's own graph. Null for an input that was packed.
  const std::vector<void*>& addresses;
  Scratch& scratch;
  void* index_bounds;
  // The session's thread pool.
  const Workers& workers;
  // The host's copy of an operation's spans, if it has any. See ops/cache.h.
  const HostTensor* spans = nullptr;
  // Whether the launch is being recorded, or is the last before that. It must then be right for all
  // spans whose longest is in the same bucket, and so must read them from the device. Every Append
  // is then in place.
  bool is_for_capture = false;
};

// What a kernel asks of a vendor's library in one run.
struct VendorCalls {
  size_t count;
  // Of the tensors that those calls read and write, temporaries among them.
  size_t bytes;
};

// Equal operations share one, also across plans. It belongs to one stream, so no two threads run
// it at once.
class PreparedKernel {
 public:
  virtual ~PreparedKernel() = default;
  virtual void Run(const Step& step) = 0;
  // Called before a plan's second run, unless the operation's shapes vary. The kernel may now try
  // other ways to compute it, on data of its own. All that it takes from `memory` counts towards
  // the session's limit and is freed afterwards, so its launches must be done when it returns.
  virtual void Tune(Scratch& /*memory*/, const Workers&) {}
  // The name of the way that it has chosen, for a profile.
  virtual std::string_view Choice() const { return {}; }
  // About how much of the host's memory it holds, which counts towards the limit on plans.
  virtual size_t HeldBytes() const { return 0; }
  // Of its last run, for a profile.
  virtual std::optional<VendorCalls> LastCalls() const { return {}; }
};

// Launches that were recorded from a stream.
class Capture {
 public:
  virtual ~Capture() = default;
  virtual void Replay() = 0;
};

// What one run has to itself. The defaults are for the host, where a launch is done on return.
class Stream {
 public:
  virtual ~Stream() = default;
  // Does all that depends only on the operation's shapes.
  virtual std::unique_ptr<PreparedKernel> Prepare(const Operation& operation) = 0;
  // Copies within the device, in order with the launches. False if the stream cannot.
  virtual bool QueueCopy(void* /*to*/, const void* /*from*/, size_t /*bytes*/) { return false; }
  // The same between the host and the device. The host's memory must last until `Synchronize`.
  virtual bool QueueTransfer(Buffer /*to*/, Buffer /*from*/, size_t /*bytes*/) { return false; }
  virtual void Synchronize() {}
  // Records what `launches` launches, and runs none of it. Null if the plan must go without.
  virtual std::unique_ptr<Capture> Record(const std::function<void()>& /*launches*/) { return {}; }
};

// How a kernel wants to hold an operation's constants.
struct Packing {
  // How many inputs it takes, from the second on. With none, the kernel has them as they are,
  // beside what was packed.
  int64_t count;
  // All that decides what is held, but for the second input's content. Operations that have that
  // weight and this text in common share one copy.
  std::string form;
};

// The backend's part of one session.
class Kernels {
 public:
  // Copies bytes into the memory that kernels read, for as long as the session lasts.
  using Keep = std::function<void*(const void* content, size_t bytes)>;

  virtual ~Kernels() = default;
  virtual MemoryRules Rules() const = 0;
  // As `Backend::Check`. It is never asked about a view.
  virtual void Check(const Graph& graph, const Op& op) const = 0;

  // These three are called while a partition is loaded, when its constants are at hand and its
  // shapes are not. First the backend's own passes run, and then each operation may be packed.
  virtual void RewriteLoaded(Graph& /*graph*/) const {}
  virtual std::optional<Packing> PackingOf(const Graph&, const Op&) const { return {}; }
  // Returns the handle by which a kernel finds what was packed, in `Op::packed`.
  virtual int64_t Pack(const Graph&, const Op&, const Keep&) { Fail("nothing can be packed"); }

  // As `Backend::CompiledOptions`.
  virtual std::optional<std::string> CompiledOptions() const { return {}; }
  // A compiled model holds an operation's constants as they are, and each session packs them. So a
  // handle may be anything, such as an address or a vendor's object. To have the packed form held
  // in their place, give the packing here, without reading any content. Its `form` is all that the
  // operations which share a handle must have in common.
  virtual std::optional<Packing> SavedPackingOf(const Graph&, const Op&) const { return {}; }
  // The constants are still at hand.
  virtual void Save(const Graph&, const Op&, int64_t /*handle*/, ArchiveWriter&) const {}
  // In the place of `Pack`, and without the constants. Each size must follow from the operation.
  virtual int64_t Restore(const Graph&, const Op&, ArchiveReader&, const Keep&) {
    Fail("nothing can be restored");
  }
  // What tuning has found that may concern this loaded partition, for a compiled model to hold. The
  // model must also work without it, and on a device that it was not found on.
  virtual std::string SaveChoices(const Graph&) const { return {}; }
  virtual void RestoreChoices(const std::string& /*saved*/) {}
  // As `Check`, for an operation of a compiled model that `RewriteLoaded` has made quantised.
  virtual void CheckQuantized(const Graph& graph, const Op& op) const { Check(graph, op); }

  // Runs the backend's own passes on a plan's graph.
  virtual void Rewrite(Graph& /*graph*/) const {}
  // Whether the kernel may read past the end of this input or output, as far as `tail_bytes`. The
  // value is then never left in a caller's memory.
  virtual bool ReadsPastEnd(const Graph&, const Op&, ValueId) const { return false; }
  virtual std::unique_ptr<Stream> CreateStream() = 0;
};

}  // namespace epforge
