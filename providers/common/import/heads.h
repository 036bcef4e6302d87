// What the importers of attention and of rotary embedding share.
#pragma once

#include "import/builder.h"

namespace epforge {

// An attribute that must be positive.
int64_t ReadCount(const Builder& b, const char* attribute);

// From [batch, length, heads * width] to [batch, length, heads, width].
ValueId AsHeads(Builder& b, ValueId x, int64_t heads);
// From [batch, heads, length, width] back to the former.
ValueId JoinHeads(Builder& b, ValueId x);

// From a table with an entry for each pair to one that has an entry for each element.
ValueId ForBothOfPair(Builder& b, ValueId table, bool interleaved);

}  // namespace epforge
