// A prepared kernel is made before its tensors have addresses, and serves many. So it keeps places.
#pragma once

#include "kernel.h"

namespace epforge {

struct Place {
  // These stand where the id of one of the operation's values would. The offset of a fixed place is
  // an address that lasts as long as the session.
  enum : ValueId { kTemporaries = -2, kIndexBounds = -3, kFixed = -4 };

  ValueId base = kNoValue;
  int64_t offset = 0;

  // False for an operand that was left out.
  explicit operator bool() const { return base != kNoValue; }
  // Nowhere stays nowhere.
  Place operator+(int64_t bytes) const { return *this ? Place{base, offset + bytes} : *this; }
};

// Where the places of one launch lie.
struct Addresses {
  const Step& step;
  void* temporaries;

  // Null for nowhere.
  void* operator()(Place place) const {
    if (!place || place.base == Place::kFixed) return reinterpret_cast<void*>(place.offset);
    void* base = place.base == Place::kTemporaries   ? temporaries
                 : place.base == Place::kIndexBounds ? step.index_bounds
                                                     : step.addresses[place.base];
    return static_cast<char*>(base) + place.offset;
  }
};

}  // namespace epforge
