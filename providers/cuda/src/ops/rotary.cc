// Rotary position embedding.

#include "ops/launcher.h"

namespace epforge::cuda {
namespace {

void LaunchRotary(Launcher& l) {
  const Rotating& form = l.op.As<Rotating>();
  const Tensor x = l.In(0);
  const Tensor cosines = l.In(1);
  const Tensor y = l.Out();
  Shape tables = y.shape;
  tables[3] = cosines.shape[3];
  std::vector<View> starts{{y.shape, ContiguousStrides(x.shape)},
                           View::Broadcasting(cosines.shape, tables)};
  for (View& view : starts) view.shape[3] = 1;
  const Rotate rotate{WalkOf<2>(starts), DivisorOf(y.shape[3]), tables[3], form.interleaved};
  l.RunThreads("Rotate", Suffix(y.type), y.Count(), rotate,
               [map = Mapping(x.At(form.first_head * x.shape[3]), y.data), first = cosines.data,
                second = l.In(2).data](Rotate& bound, const Addresses& at) {
                 map(bound, at);
                 bound.cosines = at(first);
                 bound.sines = at(second);
               });
}

const KernelRegistration kRegistration{{OpKind::kRotary, kFloats, LaunchRotary}};

}  // namespace
}  // namespace epforge::cuda
