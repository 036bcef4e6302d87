#include "kernels/tensor.h"

namespace epforge::cann {
namespace {

constexpr int64_t kBlockBits = 256;

}  // namespace

Tensor::Tensor(Place place, DataType element, Shape extents)
    : data(place), type(element), shape(std::move(extents)) {}
Tensor::Tensor(const Tensor&) = default;
Tensor& Tensor::operator=(const Tensor&) = default;
Tensor::~Tensor() = default;

Tensor Tensor::As(Shape other) const { return {data, type, std::move(other)}; }

Tensor Tensor::Flat() const { return As({ElementCount(shape)}); }

Tensor Tensor::Through(View other) const {
  Tensor viewed = Flat();
  viewed.view = std::move(other);
  // With storage behind an output, some chips compute it elsewhere and then copy it.
  if (viewed.MayEndItsStorage()) {
    viewed.shape = {viewed.view->offset + ElementCount(viewed.view->shape)};
  }
  return viewed;
}

Tensor Tensor::Turned() const {
  View turned = Layout();
  std::swap(turned.shape.end()[-2], turned.shape.back());
  std::swap(turned.strides.end()[-2], turned.strides.back());
  return Through(std::move(turned));
}

Tensor Tensor::Plain() const {
  Tensor plain = *this;
  plain.is_plain = true;
  return plain;
}

bool Tensor::MayEndItsStorage() const {
  std::vector<View> views{Layout()};
  Coalesce(views);
  const int64_t end = views[0].offset + ElementCount(views[0].shape);
  return views[0].strides == Shape{1} &&
         (end == ElementCount(shape) || end * InfoOf(type).bits % kBlockBits == 0);
}

View Tensor::Layout() const { return view ? *view : View::Whole(shape); }

}  // namespace epforge::cann
