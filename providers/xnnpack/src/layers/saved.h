// How layers put their weights into a compiled model, and take them out again.
#pragma once

#include "bytes.h"
#include "compiled/archive.h"
#include "graph/op.h"

namespace epforge::xnnpack {

inline void SaveBytes(ArchiveWriter& archive, Tag tag, const Bytes& bytes) {
  archive.Put(tag, bytes.data(), bytes.size());
}

inline Bytes RestoreBytes(ArchiveReader& archive, Tag tag, size_t size) {
  archive.Expect(tag, size);
  Bytes bytes(size);
  archive.Take(tag, bytes.data(), size);
  return bytes;
}

// A layer's first record says which kind of layer it is. This fails unless `op` can be that.
inline void RequireFit(bool fits, const Op& op) {
  if (!fits) FailDamaged(op.node, " has the weights of another kind of layer");
}

}  // namespace epforge::xnnpack
