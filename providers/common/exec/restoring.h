// Reads the partitions that exec/saving.h wrote, and trusts none of it.
#pragma once

#include "exec/saving.h"

namespace epforge {

struct RestoredPartition {
  // For failures that belong to no single node.
  std::string label;
  Loaded loaded;
};

// One for each of the `wanted` names that the archive has, so a name that is repeated gives
// several, which share their weights. Fails unless the archive is whole and was made for `target`.
// `numbering` must tell this archive's weights from all others of the session.
std::multimap<std::string, RestoredPartition> RestorePartitions(
    ArchiveReader& archive, const std::multiset<std::string>& wanted, Backend& backend,
    const Target& target, const WeightNumbering& numbering);

}  // namespace epforge
