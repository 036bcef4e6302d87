// Scatter and ArgSort.

#include "ops/launcher.h"

namespace epforge::cuda {
namespace {

Function FunctionOf(Merge merge) {
  if (merge == Merge::kMul) return Function::kMul;
  if (merge == Merge::kMax) return Function::kMax;
  return merge == Merge::kMin ? Function::kMin : Function::kAdd;
}

void LaunchScatter(Launcher& l) {
  const Tensor y = l.Out();
  CopyView(l, l.In(0), View::Whole(y.shape), y, View::Whole(y.shape));
  const Merge merge = l.op.As<Merging>().merge;
  const Scatter scatter{l.In(2).Count(), DivisorOf(y.shape[1]), FunctionOf(merge)};
  const auto bind = [map = Mapping(l.In(2).data, y.data), indices = l.In(1).data](
                        Scatter& bound, const Addresses& at) {
    map(bound, at);
    bound.indices = at(indices);
  };
  if (merge == Merge::kReplace) {
    l.RunThreads("Scatter", WidthSuffix(SizeOf(y.type)), scatter.count, scatter, bind);
  } else {
    l.RunThreads("Accumulate", Suffix(y.type), scatter.count, Accumulate{scatter}, bind);
  }
}

void LaunchArgSort(Launcher& l) {
  const Tensor x = l.In(0);
  const Ranking& form = l.op.As<Ranking>();
  const int64_t length = x.shape[1];
  const Place spares[] = {l.Temporary(DataType::kInt64, x.shape).data,
                          l.Temporary(DataType::kInt64, x.shape).data};
  Place from;
  for (int64_t run = 1, round = 0; round == 0 || run < length; run *= 2, ++round) {
    const bool is_last = 2 * run >= length;
    const Place to = is_last ? l.Out().data : spares[round % 2];
    const SortRound sort{x.Count(), DivisorOf(length), run, is_last ? form.count : length,
                         form.descending};
    l.RunThreads("SortRound", Suffix(x.type), sort.count, sort,
                 [map = Mapping(x.data, to), from](SortRound& bound, const Addresses& at) {
                   map(bound, at);
                   bound.from = at(from);
                 });
    from = to;
  }
}

const KernelRegistration kRegistration{
    {OpKind::kArgSort, kNumbers, LaunchArgSort},
    {OpKind::kScatter, kImportedTypes, LaunchScatter},
};

}  // namespace
}  // namespace epforge::cuda
