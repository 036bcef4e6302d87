#include "kernels/tensor.h"

namespace epforge::cann {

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

View Tensor::Layout() const { return view ? *view : View::Whole(shape); }

}  // namespace epforge::cann
