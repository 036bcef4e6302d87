// Putting new rows into a decoder's cache.

#include "ops/launcher.h"

namespace epforge::cuda {
namespace {

void LaunchAppend(Launcher& l) {
  const Tensor past = l.In(0);
  const Tensor x = l.In(1);
  const Tensor y = l.Out();
  const int64_t row_bytes = BytesOf(y.type, y.shape[3]);
  const int64_t bytes = AlignmentOf(y.data + row_bytes, kMaxMoveBytes);
  const int64_t per_row = y.shape[0] * y.shape[1] * (row_bytes / bytes);
  const Append append{
      0,         DivisorOf(row_bytes / bytes), {}, DivisorOf(y.shape[1]), x.shape[2], past.shape[2],
      y.shape[2]};
  l.RunSomeBlocks("Append", WidthSuffix(bytes), PartsFor(per_row * append.capacity, kBlockSize),
                  kBlockSize, append,
                  [map = Mapping(x.data, y.data), from = past.data, spans = l.In(2).data, per_row](
                      Append& bound, const Addresses& at) {
                    map(bound, at);
                    bound.past = at(from);
                    bound.spans = at(spans);
                    bound.rows = DivisorOf(bound.y == bound.past ? bound.added : bound.capacity);
                    bound.count = per_row * bound.rows.value;
                    return PartsFor(bound.count, kBlockSize);
                  });
}

const KernelRegistration kRegistration{{OpKind::kAppend, {kFloats, kNarrowFloats}, LaunchAppend}};

}  // namespace
}  // namespace epforge::cuda
