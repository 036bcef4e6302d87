// Appending rows to a decoder's cache.

#include "kernels/registry.h"
#include "kernels/spans.h"

namespace epforge::cann {
namespace {

// The kernel holds all the starts in the chip's buffer, and moves whole blocks of 32 bytes.
constexpr int64_t kMaxScatteredBatch = 1 << 14;
constexpr size_t kBlockBytes = 32;

// Rows are only moved, and not every operator that moves them takes bfloat16.
Tensor Bits(Tensor tensor) {
  if (tensor.type == DataType::kBfloat16) tensor.type = DataType::kFloat16;
  return tensor;
}

bool CanScatter(const Chip& chip, const Tensor& cache) {
  static const bool is_installed = HasOperator("InplaceScatterUpdate");
  return is_installed && chip.has_fused_kernels() && cache.shape[0] <= kMaxScatteredBatch &&
         BytesOf(cache.type, cache.shape[3]) % kBlockBytes == 0;
}

// Along any axis but the first, CANN would transpose the whole cache.
void WriteByIndex(Launcher& l, const Tensor& rows, const Tensor& cache) {
  const int64_t batch = rows.shape[0];
  const int64_t groups = rows.shape[1];
  const int64_t count = rows.shape[2];
  const int64_t all_rows = ElementCount(cache.shape, 0, 3);
  const Scalar one{DataType::kInt64, 1};
  const Tensor firsts = Counting(l, {0, all_rows}, cache.shape[2]).As({batch, groups, 1});
  l.Call(ACLNN(Add), firsts, Starts(l, 3), one, firsts);
  Tensor indices = firsts;
  if (count > 1) {
    indices = l.Temporary(DataType::kInt64, {batch, groups, count});
    l.Call(ACLNN(Add), firsts, Counting(l, {0, count}), one, indices);
  }
  l.Call(ACLNN(InplaceIndexCopy), cache.As({all_rows, rows.shape[3]}), int64_t{0}, indices.Flat(),
         rows.As({batch * groups * count, rows.shape[3]}));
}

// For the sequences from `first` up to `end`, which start at the same row.
void WriteByCopy(Launcher& l, int64_t first, int64_t end) {
  const auto part = [&](const Tensor& whole) {
    return Crop(Bits(whole), {first, 0, 0, 0},
                {end - first, whole.shape[1], whole.shape[2], whole.shape[3]});
  };
  const Tensor present = part(l.Out());
  const int64_t start = l.occasion.spans[first].start;
  const Rows added{start, start + l.In(1).shape[2]};
  const Rows spare{added.end, l.Out().shape[2]};
  if (!l.occasion.is_in_place) {
    if (end - first == l.Out().shape[0] && start == l.In(0).shape[2] && spare.Count() == 0) {
      return l.Call(ACLNN(Cat), std::vector{l.In(0), l.In(1)}, int64_t{2}, l.Out());
    }
    if (start > 0) Copy(l, RowsOf(part(l.In(0)), {0, start}), RowsOf(present, {0, start}));
    if (spare.Count() > 0) l.Call(ACLNN(InplaceFillScalar), RowsOf(present, spare), Real(0));
  }
  Copy(l, part(l.In(1)), RowsOf(present, added));
}

void LaunchAppend(Launcher& l) {
  const Tensor cache = l.Out();
  if (l.occasion.is_in_place && CanScatter(l.chip, cache)) {
    return l.Call(ACLNN(InplaceScatterUpdate), cache.Plain(), Starts(l, 1), l.In(1).Plain(),
                  int64_t{2});
  }
  if (l.occasion.is_for_capture) return WriteByIndex(l, Bits(l.In(1)), Bits(cache));
  const std::vector<Span>& spans = l.occasion.spans;
  for (size_t first = 0, end = 1; end <= spans.size(); ++end) {
    if (end < spans.size() && spans[end].start == spans[first].start) continue;
    WriteByCopy(l, first, end);
    first = end;
  }
}

const KernelRegistration kRegistration{
    {OpKind::kAppend, kDecoderTypes, {"Add", "Arange", "Cat", "InplaceIndexCopy"}, LaunchAppend},
};

}  // namespace
}  // namespace epforge::cann
