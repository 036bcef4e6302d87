// A plan's operations as the kernels that a context prepares and launches.
#pragma once

#include <atomic>

#include "exec/placement.h"

namespace epforge {

class Launches {
 public:
  // All three outlive it.
  Launches(const Session& session, const Graph& graph, const Variability& variability);

  bool IsEmpty() const { return all_.empty(); }
  // The room in which kernels report their indices.
  size_t BoundsBytes() const { return index_checks_ * kIndexCheckBytes; }
  // A number that changes when the longest sequence of any cache enters another bucket.
  uint64_t BucketsOf(const Variation& variation) const;

  // Gives `prepared` a kernel for each, with this run's shapes. Adds what new kernels hold to
  // `held_bytes`. After a failure it goes on where it stopped.
  void Prepare(Context& context, PreparedPlan& prepared, const Shape& lengths,
               std::atomic<size_t>& held_bytes) const;
  // Lets each kernel whose shapes are steady tune itself.
  void Tune(Context& context, const PreparedPlan& prepared, const Workers& workers) const;
  // `step` has all but what belongs to one launch.
  void Run(Context& context, const PreparedPlan& prepared, const Placement& placement,
           const Variation& variation, Step step) const;
  // Fails for an index that a kernel found to be out of range. `bounds` is the host's copy.
  void CheckIndices(const char* bounds, const Shape& lengths) const;

 private:
  static constexpr size_t kIndexCheckBytes = 2 * kIndexBoundStride;
  static constexpr size_t kSteady = SIZE_MAX;

  struct Launch {
    const Op* op;
    bool reports_indices;
    // If its shapes vary, the first launch whose operation is equal to it in every run.
    size_t first_alike = kSteady;
  };

  std::optional<size_t> ArgumentOf(ValueId id) const;
  const HostTensor* SpansOf(const Op& op, const Variation& variation) const;
  Operation Isolated(const Launch& launch, const Shape& lengths) const;

  const Graph& graph_;
  const Variability& variability_;
  std::vector<Launch> all_;
  std::vector<const Op*> with_spans_;
  size_t index_checks_ = 0;
};

}  // namespace epforge
