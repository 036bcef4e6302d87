// Writes loaded partitions to a compiled model. exec/restoring.h reads them.
#pragma once

#include <map>
#include <set>

#include "compiled/archive.h"
#include "exec/partition.h"

namespace epforge {

// What a compiled model was made for. Only a session with the same can use it.
struct Target {
  std::string provider;
  std::string architecture;
  std::string options;
};

// Of the constants that `graph` reads as they are, those whose contents the host does not keep.
std::vector<ValueId> LargeConstantsOf(const Graph& graph);

// A weight that several partitions read is written once, with the first of them.
class PartitionSaver {
 public:
  PartitionSaver(ArchiveWriter& archive, const Backend& backend, const Target& target);

  // The contents of the partition's constants are still at hand.
  void Save(const std::string& name, const std::string& label, const Loaded& partition);

 private:
  // Numbers the forms that are saved, in `Op::packed`. Returns the operations with new ones, and
  // their handles.
  std::vector<std::pair<const Op*, int64_t>> NumberForms(Graph& graph, const Weights& weights);

  ArchiveWriter& archive_;
  const Backend& backend_;
  std::set<int> saved_weights_;
  // By the handle and the form.
  std::map<std::pair<int64_t, std::string>, int64_t> form_numbers_;
};

}  // namespace epforge
