// A decoder's cache of keys or values: [batch, groups, capacity, width], with a row for each token.
//
// The *spans* are int64 [batch, 2]. For each sequence they give the row at which the new tokens
// start, and the row at which its tokens end. New tokens past the end are padding. The host has
// checked that both lie within the cache.
//
// Append's inputs are the past, the new rows [batch, groups, count, width] and the spans. Its
// output has the past's rows up to the start, then the new rows, then zeros. A run may give the
// past and the output one address. Then only the new rows are written.
#pragma once

#include <algorithm>

#include "graph/tensor.h"

namespace epforge {

struct Span {
  int64_t start;
  int64_t end;
};

inline const Span* SpansOf(const HostTensor& spans) {
  return reinterpret_cast<const Span*>(spans.bytes().data());
}

inline int64_t LongestOf(const HostTensor& spans) {
  int64_t longest = 0;
  for (int64_t i = 0; i < spans.count() / 2; ++i)
    longest = std::max(longest, SpansOf(spans)[i].end);
  return longest;
}

// Rounds a length up: to a multiple of 256, or by at most an eighth. What is prepared for one
// length serves all that give the same result.
inline int64_t BucketOf(int64_t length) {
  int64_t step = 256;
  while (step <= length / 16) step *= 2;
  return (length + step - 1) / step * step;
}

}  // namespace epforge
