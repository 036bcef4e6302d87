#include "ops/cudnn_calls.h"
#include "ops/window.h"

namespace epforge::cuda {
namespace {

Candidates ListPools(const Launcher& l) {
  if (!HasAxesForCudnn(l)) return {{Way::kDirect}};
  return {{Way::kCudnn}, {Way::kDirect}};
}

void LaunchPool(Launcher& l) {
  const Tensor x = l.In(0);
  const Function function =
      l.op.kind == OpKind::kMaxPool ? Function::kMaxPool : Function::kAveragePool;
  const bool is_ours = l.candidate.way == Way::kDirect;
  const Pack pack = is_ours ? Pack::For(x.type, x.shape.back()) : Pack{x.type};
  Pooling pooling{{},
                  function,
                  l.op.As<Window>().count_pads,
                  l.Out().Count() / pack.lanes,
                  DivisorOf(x.shape.back() / pack.lanes)};
  DescribeAxes(l, pooling.axes);
  if (!is_ours) return PoolWithCudnn(l, pooling);
  l.RunThreads("Pooling", pack.Suffix(), pooling.count, pooling, Mapping(x.data, l.Out().data));
}

const KernelRegistration kRegistration{
    {OpKind::kAveragePool, kFloats, LaunchPool, nullptr, ListPools},
    {OpKind::kMaxPool, kFloats, LaunchPool, nullptr, ListPools},
};

}  // namespace
}  // namespace epforge::cuda
