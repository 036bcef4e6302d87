// What the executor offers a compiled model beyond backend.h: weights that stay packed, and what
// tuning has chosen. Each call passes on to its namesake in kernel.h.
#pragma once

#include "kernel.h"

namespace epforge {

// A backend may be this too.
class PackedForms {
 public:
  virtual std::optional<Packing> SavedPackingOf(const Graph& graph, const Op& op) const = 0;
  // `weights` are those that this backend made of `graph`.
  virtual PackedInputs PackedIn(const Weights& weights, const Op& op) const = 0;
  virtual void Save(const Graph& graph, const Op& op, int64_t handle,
                    ArchiveWriter& archive) const = 0;
  // `Backend::Load` packs nothing for an operation that has the handle already.
  virtual int64_t Restore(const Graph& graph, const Op& op, ArchiveReader& archive) = 0;
  virtual std::string SaveChoices(const Graph& graph) const = 0;
  virtual void RestoreChoices(const std::string& saved) = 0;
  virtual void CheckQuantized(const Graph& graph, const Op& op) const = 0;

 protected:
  ~PackedForms() = default;
};

}  // namespace epforge
